# Like the models, this sees only weft's public headers. protozero is headers only.

find_path(WEFT_PROTOZERO_INCLUDE_DIR protozero/pbf_reader.hpp)
set(protozero_found OFF)
if(WEFT_PROTOZERO_INCLUDE_DIR)
  set(protozero_found ON)
endif()
weft_feature(WEFT_ONNX "Build weft::onnx" ${protozero_found}
  "protozero. On Debian: apt-get install libprotozero-dev")
if(NOT WEFT_ONNX)
  return()
endif()

file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM sources ops/exact_blocks.cpp)
weft_add_library(weft_onnx)
weft_add_batches(weft_onnx onnx_kernels ops/exact_blocks.cpp
  OPTIONS -ffp-contract=fast $<${WEFT_IS_OPTIMIZED}:-O3>)
weft_add_batches(weft_onnx onnx ${sources} OPTIONS $<${WEFT_IS_OPTIMIZED}:-O1>)
target_include_directories(weft_onnx PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
# In a cross build, the host's folder of headers must come after the target's.
target_compile_options(weft_onnx PRIVATE "SHELL:-idirafter ${WEFT_PROTOZERO_INCLUDE_DIR}")
target_link_libraries(weft_onnx PUBLIC weft::weft PRIVATE fmt::fmt)
# The programs and the Python package have parts that need it.
target_compile_definitions(weft_onnx INTERFACE WEFT_HAS_ONNX)
if(NOT PROJECT_IS_TOP_LEVEL AND NOT WEFT_INSTALL)
  set_target_properties(weft_onnx PROPERTIES EXCLUDE_FROM_ALL ON)
endif()
