# Unity builds: several sources are compiled as one file, a batch, so that the headers and templates
# that they share are compiled once. CMake's own UNITY_BUILD cannot give a batch its own options.

set(WEFT_BATCH_SIZE 16 CACHE STRING "The most sources that are compiled as one file")
option(WEFT_LIST_SOURCES "Give each source its own compile command too, in a folder that is never built" OFF)

# weft_add_batches(<target> <name> <source>... [WEIGHT <number>] [OPTIONS <option>...])
#
# Adds the sources to the target, as batch/NAME_1.cpp and so on. Any two of them may share a batch,
# so their file-local names must differ. Sources that are slow to compile get a WEIGHT: with 2, a
# batch holds half as many.
function(weft_add_batches target name)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" WEIGHT OPTIONS)
  if(NOT arg_WEIGHT)
    set(arg_WEIGHT 1)
  endif()
  list(LENGTH arg_UNPARSED_ARGUMENTS source_count)
  math(EXPR batch_count "(${source_count} * ${arg_WEIGHT} - 1) / ${WEFT_BATCH_SIZE} + 1")

  set(index 0)
  set(numbers "")
  foreach(source IN LISTS arg_UNPARSED_ARGUMENTS)
    cmake_path(ABSOLUTE_PATH source NORMALIZE)
    math(EXPR number "${index} * ${batch_count} / ${source_count} + 1")
    math(EXPR index "${index} + 1")
    list(APPEND numbers ${number})
    if(WEFT_LIST_SOURCES)
      target_sources(${target} PRIVATE ${source})
    endif()
    string(APPEND includes_${number} "#include \"${source}\"\n")
  endforeach()

  list(REMOVE_DUPLICATES numbers)
  foreach(number IN LISTS numbers)
    set(batch ${CMAKE_CURRENT_BINARY_DIR}/batch/${name}_${number}.cpp)
    file(CONFIGURE OUTPUT ${batch} CONTENT "@includes_${number}@" @ONLY)
    target_sources(${target} PRIVATE ${batch})
    # GCC takes any included file for a header, where a class should have no member of a local type.
    set_source_files_properties(${batch} PROPERTIES
      COMPILE_OPTIONS "$<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>;${arg_OPTIONS}")
  endforeach()
endfunction()
