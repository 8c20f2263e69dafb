find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

include(devices.cmake)
cmake_language(DEFER CALL assign_devices)

# Most tests spend their time in the library, and optimizing them only slows the build. Those of
# these folders spend it in naive references, and run once for each instruction set.
add_compile_options(-O0)
set(optimized_folders cpu table)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(weft_test_support STATIC)
weft_add_batches(weft_test_support support ${support_sources})
target_include_directories(weft_test_support PUBLIC
  ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(weft_test_support PUBLIC
  weft::weft fmt::fmt GTest::gtest GTest::gtest_main rapidcheck)
list(JOIN CMAKE_CROSSCOMPILING_EMULATOR " " emulator)
target_compile_definitions(weft_test_support PUBLIC WEFT_EMULATOR="${emulator}")
# A test that expects an error has no use for the result.
target_compile_options(weft_test_support PUBLIC -Wno-unused-result)
weft_precompile_headers(weft_test_support PRIVATE
  <cmath> <filesystem> <fstream> <random> <thread> <gtest/gtest.h> <weft/weft.h>)

# Each folder's tests are one program, weft_FOLDER_test.
function(add_test_program folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  string(REPLACE / _ name ${folder})
  add_executable(weft_${name}_test)
  # A file with options of its own is compiled alone.
  foreach(source ${sources})
    get_source_file_property(options ${source} COMPILE_OPTIONS)
    if(options)
      target_sources(weft_${name}_test PRIVATE ${source})
      list(REMOVE_ITEM sources ${source})
    endif()
  endforeach()
  weft_add_batches(weft_${name}_test ${name}_test ${sources})
  target_link_libraries(weft_${name}_test PRIVATE weft_test_support)
  if(folder IN_LIST optimized_folders AND NOT CMAKE_BUILD_TYPE STREQUAL Debug)
    target_compile_options(weft_${name}_test PRIVATE -O1)
  else()
    weft_precompile_headers(weft_${name}_test REUSE_FROM weft_test_support)
  endif()
endfunction()

# Further arguments go to add_test.
function(add_test_folder folder)
  add_test_program(${folder})
  string(REPLACE / _ name ${folder})
  add_test(NAME ${name} COMMAND weft_${name}_test --gtest_brief=1 ${ARGN})
endfunction()

find_path(WEFT_SIMDE_INCLUDE_DIR simde/x86/avx512/dpbusd.h REQUIRED)
set_source_files_properties(cpu/emulated_x86.cpp PROPERTIES
  COMPILE_OPTIONS "-O0;-Wno-psabi;-fno-sanitize=all;-idirafter;${WEFT_SIMDE_INCLUDE_DIR}")

foreach(folder core tile cpu dispatch ops table autograd nn optim data io plan models)
  add_test_folder(${folder})
endforeach()
target_compile_definitions(weft_table_test PRIVATE WEFT_SOURCE_DIR="${PROJECT_SOURCE_DIR}")
target_compile_definitions(weft_io_test PRIVATE
  WEFT_TEST_DATA="${CMAKE_CURRENT_SOURCE_DIR}/io/data")

function(use_tiny_models program)
  target_link_libraries(${program} PRIVATE weft::models)
  target_compile_definitions(${program} PRIVATE
    WEFT_TINY_MODELS="${CMAKE_CURRENT_SOURCE_DIR}/models/data")
endfunction()
use_tiny_models(weft_models_test)
target_include_directories(weft_models_test PRIVATE ../models)
target_link_libraries(weft_models_test PRIVATE PkgConfig::WEFT_MEDIA)  # It writes audio files.

# The tests write their ONNX files with protozero.
function(use_onnx program)
  if(TARGET weft_onnx)
    target_link_libraries(${program} PRIVATE weft::onnx)
    target_compile_options(${program} PRIVATE "SHELL:-idirafter ${WEFT_PROTOZERO_INCLUDE_DIR}")
  endif()
endfunction()
if(TARGET weft_onnx)
  add_test_folder(onnx)
  use_onnx(weft_onnx_test)
endif()

include(fuzz/fuzz.cmake)
include(distributed/distributed.cmake)

# Devices that a test adds stay for the whole process, so the mock driver has a program of its own.
add_test_folder(gpu/mock)
target_link_libraries(weft_gpu_mock_test PRIVATE weft::models)

# ThreadSanitizer cannot see how a real driver's threads synchronize, nor follow a stand-in's fibers.
# A stand-in compiles kernels for the machine that it runs on.
if(NOT CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread" AND NOT CMAKE_CROSSCOMPILING)
  add_subdirectory(stand_ins)
  include(gpus.cmake)
endif()

add_subdirectory(docs)

# Tests that need gigabytes run only when they are asked for: ctest --preset large.
add_test_folder(large CONFIGURATIONS large)
set_tests_properties(large PROPERTIES LABELS large)

if(WEFT_BUILD_PROGRAMS)
  add_test_folder(tools)
  add_dependencies(weft_tools_test weft-replay weft-cli example_vector_add lora)
  target_compile_definitions(weft_tools_test PRIVATE WEFT_REPLAY="$<TARGET_FILE:weft-replay>"
    WEFT_PROGRAM="$<TARGET_FILE:weft-cli>" WEFT_EXAMPLE="$<TARGET_FILE:example_vector_add>"
    WEFT_LORA="$<TARGET_FILE:lora>")
  add_dependencies(weft_tools_test fine_tune_classifier)
  target_compile_definitions(weft_tools_test PRIVATE
    WEFT_FINE_TUNE_CLASSIFIER="$<TARGET_FILE:fine_tune_classifier>")
  add_dependencies(weft_tools_test own_architecture)
  target_compile_definitions(weft_tools_test PRIVATE
    WEFT_OWN_ARCHITECTURE="$<TARGET_FILE:own_architecture>")
  use_tiny_models(weft_tools_test)
  use_onnx(weft_tools_test)
  if(TARGET weft_onnx)
    add_dependencies(weft_tools_test fine_tune_onnx)
    target_compile_definitions(weft_tools_test PRIVATE
      WEFT_FINE_TUNE_ONNX="$<TARGET_FILE:fine_tune_onnx>")
  endif()

  include(real/real.cmake)

  add_test_folder(examples)
  add_dependencies(weft_examples_test fashion_mnist)
  target_compile_definitions(weft_examples_test PRIVATE
    FASHION_MNIST="$<TARGET_FILE:fashion_mnist>")
  target_link_libraries(weft_examples_test PRIVATE ZLIB::ZLIB)

  add_test(NAME bench COMMAND weft-bench compiled 0 "SwiGLU")
  set_tests_properties(bench PROPERTIES PASS_REGULAR_EXPRESSION "\"elements\": 2097152")

  add_test(NAME serving COMMAND serving)
  add_test(NAME serving/WEFT_COMPILE=0 COMMAND serving)
  set_tests_properties(serving/WEFT_COMPILE=0 PROPERTIES ENVIRONMENT WEFT_COMPILE=0
    PASS_REGULAR_EXPRESSION "^0 calls took 0 plans" FAIL_REGULAR_EXPRESSION "serving: ")

  # An example that finds no device of its kind exits with 77.
  get_property(examples GLOBAL PROPERTY WEFT_EXAMPLES)
  foreach(example ${examples})
    add_test(NAME ${example} COMMAND ${example})
    set_tests_properties(${example} PROPERTIES SKIP_RETURN_CODE 77)
  endforeach()
endif()

# Kernels are also tested on older vector instructions, and on other numbers of threads.
set(settings WEFT_NUM_THREADS=1 WEFT_NUM_THREADS=5)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # The plain run takes the best target that was built.
  set(targets ssse3 ${WEFT_X86_TARGETS})
  list(POP_BACK targets)
  list(TRANSFORM targets PREPEND WEFT_CPU_TARGET=)
  list(APPEND settings ${targets})
endif()
foreach(folder cpu ops table tile)
  foreach(setting ${settings})
    add_test(NAME ${folder}/${setting} COMMAND weft_${folder}_test --gtest_brief=1)
    set_tests_properties(${folder}/${setting} PROPERTIES ENVIRONMENT ${setting})
  endforeach()
endforeach()
foreach(setting ${settings})
  add_test(NAME plan/${setting} COMMAND weft_plan_test --gtest_brief=1
    --gtest_filter=ChannelsLast.*:Concatenation.*:Evicted*:Compiling.FusesProducts*)
  set_tests_properties(plan/${setting} PROPERTIES ENVIRONMENT ${setting})
endforeach()

add_test(NAME layering COMMAND ${CMAKE_COMMAND} -DROOT=${PROJECT_SOURCE_DIR}
  -P ${CMAKE_CURRENT_SOURCE_DIR}/repository/layering.cmake)
add_subdirectory(packages)

if(WEFT_BUILD_PYTHON)
  add_test(NAME python
    COMMAND ${Python_EXECUTABLE} -B -m pytest --quiet ${CMAKE_CURRENT_SOURCE_DIR}/python)
  set_tests_properties(python PROPERTIES ENVIRONMENT PYTHONPATH=${PROJECT_BINARY_DIR}/python)
endif()
