# The C++ examples of each page become one program, which must compile and exit with 0.

file(GLOB pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/docs/*.md)
foreach(page ${pages})
  # A page may gain its first example, or lose its last.
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
  file(STRINGS ${page} examples REGEX "^```cpp$")
  if(NOT examples)
    continue()
  endif()

  cmake_path(GET page STEM name)
  string(TOLOWER ${name} name)
  if(name STREQUAL onnx AND NOT TARGET weft_onnx)
    continue()
  endif()
  add_custom_command(
    OUTPUT ${name}.cpp
    COMMAND ${CMAKE_COMMAND} -DPAGE=${page} -DOUTPUT=${name}.cpp
            -P ${CMAKE_CURRENT_SOURCE_DIR}/extract.cmake
    DEPENDS ${page} extract.cmake
    VERBATIM)
  add_executable(weft_docs_${name} ${name}.cpp)
  target_link_libraries(weft_docs_${name} PRIVATE weft::models weft::distributed)
  # An example may name a result only to show it, and may reuse an earlier example's name.
  target_compile_options(weft_docs_${name} PRIVATE
    -Wno-unused -Wno-unused-parameter -Wno-unused-result -Wno-shadow)
  if(first_program)
    weft_precompile_headers(weft_docs_${name} REUSE_FROM ${first_program})
  else()
    set(first_program weft_docs_${name})
    weft_precompile_headers(${first_program} PRIVATE <iostream> <weft/weft.h>)
  endif()
  add_test(NAME docs_${name} COMMAND weft_docs_${name})
endforeach()

if(TARGET weft_onnx)
  target_sources(weft_docs_onnx PRIVATE onnx_model.cpp)
  target_include_directories(weft_docs_onnx PRIVATE ..)
  use_onnx(weft_docs_onnx)
endif()

assign_devices()
