# Installs the last commit into a new virtual environment, and trains with it.
include(${CMAKE_CURRENT_LIST_DIR}/steps.cmake)

run(python3 -m venv ${scratch}/environment)
run(${scratch}/environment/bin/pip install --quiet git+file://${root} numpy)
file(COPY ${root}/examples/python/snake.py DESTINATION ${scratch})
run(${scratch}/environment/bin/python ${scratch}/snake.py)
run(${scratch}/environment/bin/python -c
  "import sys, weft\nassert weft.models.Decoder(sys.argv[1]).generate([1], max_tokens=3)"
  ${root}/tests/models/data/gpt2)
load_cache(${BUILD} READ_WITH_PREFIX weft_ WEFT_ONNX_ENABLED)
if(weft_WEFT_ONNX_ENABLED)
  file(COPY ${root}/tests/python/onnx_files.py DESTINATION ${scratch})
  file(WRITE ${scratch}/run_onnx.py [[
import onnx_files, weft
model = weft.onnx.load(onnx_files.affine())
assert model.run({"x": weft.ones(1, 2)})["y"].tolist() == [ [14, 26] ]
]])
  run(${scratch}/environment/bin/python ${scratch}/run_onnx.py)
endif()
file(GLOB stubs ${scratch}/environment/lib/*/site-packages/weft/models.pyi)
if(NOT stubs)
  message(FATAL_ERROR "The package has no stubs")
endif()
file(REMOVE_RECURSE ${scratch})
