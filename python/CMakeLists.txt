# The package weft is one extension module, weft/__init__, with stubs that are read off it.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 2.15 CONFIG REQUIRED)

set(package ${CMAKE_CURRENT_BINARY_DIR}/weft)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
nanobind_add_module(weft-python NB_STATIC NB_SUPPRESS_WARNINGS)
weft_add_batches(weft-python python ${sources})
target_include_directories(weft-python PRIVATE .)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(nanobind-static PRIVATE -w)
# GCC takes the casters' empty optionals for uninitialized.
target_compile_options(weft-python PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
target_link_libraries(weft-python PRIVATE weft::weft)
target_compile_definitions(weft-python PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
set_target_properties(weft-python PROPERTIES
  OUTPUT_NAME __init__ LIBRARY_OUTPUT_DIRECTORY ${package})
if(NOT APPLE)
  target_link_options(weft-python PRIVATE LINKER:--exclude-libs,ALL)
endif()

add_custom_command(TARGET weft-python POST_BUILD
  COMMAND ${Python_EXECUTABLE} -B -m nanobind.stubgen --quiet --recursive --include-private --module weft
          --output-dir . --marker-file weft/py.typed
          --pattern-file ${CMAKE_CURRENT_SOURCE_DIR}/stub_patterns.txt
  WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
  VERBATIM)

if(SKBUILD)
  install(DIRECTORY ${package} DESTINATION .)
endif()
