# The package weft is three extension modules, with stubs that are read off them. weft/__init__
# holds the core library and exports it. weft/models and weft/_media, which reads files of images
# and audio, are loaded on first use. They link against the first, so that all share one allocator,
# one pool of threads and one set of types.

find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind 2.15 CONFIG REQUIRED)
find_package(CURL 7.85 REQUIRED)

nanobind_build_library(nanobind-static AS_SYSINCLUDE)
nanobind_disable_stack_protector(nanobind-static)
set_target_properties(nanobind-static PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(nanobind-static PRIVATE -w)

set(package ${CMAKE_CURRENT_BINARY_DIR}/weft)

# Further arguments are the target's sources.
function(compile_as_bindings target batch)
  weft_add_batches(${target} ${batch} ${ARGN})
  target_include_directories(${target} PRIVATE
    ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${target} PRIVATE nanobind-static)
  # GCC takes the casters' empty optionals for uninitialized.
  target_compile_options(${target} PRIVATE $<$<CXX_COMPILER_ID:GNU>:-Wno-maybe-uninitialized>)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON)
  nanobind_set_visibility(${target})
  nanobind_opt_size(${target})
  nanobind_disable_stack_protector(${target})
endfunction()

file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.cpp)
set(common_sources ${sources})
list(FILTER common_sources INCLUDE REGEX "^(binding/|collector/kept_objects|gil[.]cpp$)")
set(model_sources ${sources})
list(FILTER model_sources INCLUDE REGEX "^models/")
set(media_sources ${sources})
list(FILTER media_sources INCLUDE REGEX "^media/")
list(REMOVE_ITEM sources ${common_sources} ${model_sources} ${media_sources})
if(NOT TARGET weft_onnx)
  list(REMOVE_ITEM sources onnx.cpp)
endif()

# Each module has its own copy of nanobind, and so of the code that all bindings build on.
add_library(weft-python-common OBJECT)
compile_as_bindings(weft-python-common python_common ${common_sources})

# nanobind_add_module would make a MODULE library, against which nothing can link.
function(add_extension target file batch)
  add_library(${target} SHARED $<TARGET_OBJECTS:weft-python-common>)
  compile_as_bindings(${target} ${batch} ${ARGN})
  nanobind_extension(${target})
  nanobind_link_options(${target})
  nanobind_strip(${target})
  set_target_properties(${target} PROPERTIES
    OUTPUT_NAME ${file} LIBRARY_OUTPUT_DIRECTORY ${package} BUILD_RPATH_USE_ORIGIN ON)
endfunction()

# The package's Python sources, and the docstrings that come from the headers' comments.
file(GLOB_RECURSE scripts RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}/package CONFIGURE_DEPENDS package/*.py)
foreach(script ${scripts})
  configure_file(package/${script} ${package}/${script} COPYONLY)
endforeach()
list(TRANSFORM scripts PREPEND ${package}/)
file(GLOB_RECURSE headers CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/include/weft/*.h)
add_custom_command(
  OUTPUT ${package}/_headers.py
  COMMAND ${Python_EXECUTABLE} -B ${CMAKE_CURRENT_SOURCE_DIR}/read_headers.py
          --module ${package}/_headers.py
  DEPENDS read_headers.py ${headers}
  VERBATIM)
add_custom_target(weft-python-docstrings DEPENDS ${package}/_headers.py)

add_extension(weft-python-core __init__ python ${sources})
add_dependencies(weft-python-core weft-python-docstrings)
# The stubs are made after linking, and depend on these too.
set_property(TARGET weft-python-core APPEND PROPERTY LINK_DEPENDS ${scripts} ${package}/_headers.py)
target_compile_definitions(weft-python-core PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
target_link_libraries(weft-python-core PRIVATE weft)
if(NOT BUILD_SHARED_LIBS)
  # The models may call any part of the core library, also one that has no binding.
  set_property(TARGET weft-python-core PROPERTY LINK_LIBRARY_OVERRIDE_weft WHOLE_ARCHIVE)
endif()
target_link_libraries(weft-python-core PRIVATE $<TARGET_NAME_IF_EXISTS:weft_onnx>)

if(NOT APPLE)
  # With -Bsymbolic the loader has none of the exported names to look up, and no other weft in the
  # process can stand in for this one.
  set(exports ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
  target_link_options(weft-python-core PRIVATE "LINKER:--version-script=${exports}" LINKER:-Bsymbolic)
  set_property(TARGET weft-python-core APPEND PROPERTY LINK_DEPENDS ${exports})
endif()

add_custom_target(weft-python)
add_dependencies(weft-python weft-python-core)

# A module on top of weft/__init__, with weft's LIBRARIES, which have the DEPENDENCIES.
function(add_lazy_extension name file)
  cmake_parse_arguments(PARSE_ARGV 2 its "" "" "SOURCES;LIBRARIES;DEPENDENCIES")
  set(target weft-python-${name})
  add_extension(${target} ${file} python_${name} ${its_SOURCES})
  add_dependencies(weft-python ${target})
  target_link_libraries(${target} PRIVATE weft-python-core)
  if(BUILD_SHARED_LIBS)
    target_link_libraries(${target} PRIVATE ${its_LIBRARIES})
  else()
    # The targets, in place of their files, would bring along a second copy of the core library.
    add_dependencies(${target} ${its_LIBRARIES})
    list(TRANSFORM its_LIBRARIES REPLACE ".+" "$<TARGET_FILE:\\0>")
    target_link_libraries(${target} PRIVATE ${its_LIBRARIES} ${its_DEPENDENCIES}
      fmt::fmt CURL::libcurl PkgConfig::WEFT_TEXT Threads::Threads)
  endif()
  if(NOT APPLE)
    # A RUNPATH, unlike an RPATH, would hide the interpreter's own folder of libraries. Under conda,
    # the system's libcrypto would then meet conda's newer libssl.
    target_link_options(${target} PRIVATE LINKER:--exclude-libs,ALL LINKER:--disable-new-dtags)
  endif()
endfunction()

add_lazy_extension(models models SOURCES ${model_sources} LIBRARIES weft_language)
target_compile_definitions(weft-python-models PRIVATE WEFT_HAS_MEDIA=$<TARGET_EXISTS:weft_models>)
if(TARGET weft_models)
  add_lazy_extension(media _media SOURCES ${media_sources}
    LIBRARIES weft_models weft_language DEPENDENCIES PkgConfig::WEFT_MEDIA)
endif()

set(stubgen ${Python_EXECUTABLE} -B -m nanobind.stubgen --quiet --include-private
  --pattern-file ${CMAKE_CURRENT_SOURCE_DIR}/stub_patterns.txt)
add_custom_command(TARGET weft-python-core POST_BUILD
  COMMAND ${stubgen} --recursive --module weft --output-dir . --marker-file weft/py.typed
  WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
  VERBATIM)
add_custom_command(TARGET weft-python-models POST_BUILD
  COMMAND ${stubgen} --module weft.models --output-file weft/models.pyi
  WORKING_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}
  VERBATIM)

if(SKBUILD)
  install(DIRECTORY ${package} DESTINATION .)
endif()
