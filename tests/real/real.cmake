# ctest --preset real: a test for each method of each file here. harness.py says what they need.
file(GLOB comparisons CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*_test.py)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${comparisons})
set(modules ${PROJECT_BINARY_DIR}/python:${CMAKE_CURRENT_LIST_DIR})
foreach(file ${comparisons})
  get_filename_component(module ${file} NAME_WE)
  string(REGEX REPLACE "_test$" "" subject ${module})
  file(STRINGS ${file} methods REGEX "^    def test_")
  list(TRANSFORM methods REPLACE "^    def test_([A-Za-z0-9_]+).*" "\\1")
  foreach(method ${methods})
    set(name real/${subject}/${method})
    add_test(NAME ${name} CONFIGURATIONS real
      COMMAND sh -c [[exec "${WEFT_PYTHON:-python3}" "$@"]] sh
        -B -m unittest ${module} -k *.test_${method})
    set_tests_properties(${name} PROPERTIES LABELS real RUN_SERIAL ON
      ENVIRONMENT "WEFT_PROGRAMS=$<TARGET_FILE_DIR:weft-cli>;PYTHONPATH=${modules}")
  endforeach()
endforeach()
