# These programs spend their time in the library, so optimizing them only slows the build.

add_library(weft_suites STATIC)
weft_add_batches(weft_suites suites replay/arguments.cpp replay/operations.cpp replay/program.cpp
  replay/suite.cpp OPTIONS $<IF:$<CONFIG:Release>,-O1,-O0>)
target_include_directories(weft_suites PUBLIC replay)
target_link_libraries(weft_suites PUBLIC weft::weft)

add_executable(weft-replay)
weft_add_batches(weft-replay replay replay/command_line.cpp replay/main.cpp OPTIONS -O0)
target_link_libraries(weft-replay PRIVATE weft_suites CLI11::CLI11)

# The library's target has the name that this program's file has.
add_executable(weft-cli)
file(GLOB sources CONFIGURE_DEPENDS weft/*.cpp)
if(TARGET weft_onnx)
  target_link_libraries(weft-cli PRIVATE weft::onnx)
else()
  list(FILTER sources EXCLUDE REGEX "/onnx[.]cpp$")
endif()
weft_add_batches(weft-cli weft ${sources} OPTIONS -O0)
set_target_properties(weft-cli PROPERTIES OUTPUT_NAME weft)
target_link_libraries(weft-cli PRIVATE weft::models fmt::fmt CLI11::CLI11)
target_compile_definitions(weft-cli PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
if(WEFT_INSTALL)
  file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  if(BUILD_SHARED_LIBS)
    set_target_properties(weft-cli PROPERTIES INSTALL_RPATH $ORIGIN/${to_libraries})
  endif()
  install(TARGETS weft-cli)
endif()
