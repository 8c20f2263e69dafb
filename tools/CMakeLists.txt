add_executable(weft-replay
  replay/arguments.cpp replay/command_line.cpp replay/main.cpp replay/operations.cpp
  replay/program.cpp replay/suite.cpp)
target_link_libraries(weft-replay PRIVATE weft::weft nlohmann_json::nlohmann_json)
# The time goes to the library, and optimizing the JSON code further only slows the build.
target_compile_options(weft-replay PRIVATE $<$<CONFIG:Release>:-O1>)

find_package(CLI11 REQUIRED)

# The library's target has the name that this program's file has.
add_executable(weft-cli
  weft/console.cpp weft/files.cpp weft/machine.cpp weft/main.cpp weft/models.cpp)
set_target_properties(weft-cli PROPERTIES OUTPUT_NAME weft)
target_link_libraries(weft-cli PRIVATE weft::models fmt::fmt CLI11::CLI11)
target_compile_definitions(weft-cli PRIVATE WEFT_VERSION="${PROJECT_VERSION}")
# Optimizing the parser would only slow the build.
target_compile_options(weft-cli PRIVATE $<$<CONFIG:Release>:-O0>)
if(WEFT_INSTALL)
  file(RELATIVE_PATH to_libraries ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
  if(BUILD_SHARED_LIBS)
    set_target_properties(weft-cli PROPERTIES INSTALL_RPATH $ORIGIN/${to_libraries})
  endif()
  install(TARGETS weft-cli)
endif()
