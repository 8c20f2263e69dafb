# Each way of getting weft into a project is a script, which works in a folder outside the checkout.

function(add_package_test way)
  add_test(NAME packages/${way} ${ARGN} COMMAND ${CMAKE_COMMAND} -DBUILD=${PROJECT_BINARY_DIR}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/${way}.cmake)
endfunction()

if(CMAKE_CROSSCOMPILING OR NOT WEFT_INSTALL)
  return()
endif()
add_package_test(install)
if(CMAKE_CXX_FLAGS MATCHES "-fsanitize")
  return()
endif()
add_package_test(cpack)
add_package_test(features)
add_package_test(shared)

# These build the last commit anew, which takes minutes each: ctest --preset packages.
foreach(way fetch_content pip conda)
  add_package_test(${way} CONFIGURATIONS packages)
  set_tests_properties(packages/${way} PROPERTIES LABELS packages RUN_SERIAL ON)
endforeach()
