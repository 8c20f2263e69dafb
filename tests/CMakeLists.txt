find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

# Tests spend their time in the library, and optimizing them further only slows the build.
add_compile_options($<$<CONFIG:Release>:-O1>)

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
add_library(weft_test_support STATIC ${support_sources})
target_include_directories(weft_test_support PUBLIC
  ${CMAKE_CURRENT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(weft_test_support PUBLIC
  weft::weft fmt::fmt GTest::gtest GTest::gtest_main rapidcheck)

# Each folder's tests are one program, weft_FOLDER_test.
foreach(folder core tile cpu dispatch ops table autograd nn optim io)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  if(sources)
    add_executable(weft_${folder}_test ${sources})
    target_link_libraries(weft_${folder}_test PRIVATE weft_test_support)
    add_test(NAME ${folder} COMMAND weft_${folder}_test)
  endif()
endforeach()
