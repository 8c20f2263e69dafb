add_executable(weft-replay
  replay/arguments.cpp replay/command_line.cpp replay/main.cpp replay/operations.cpp
  replay/program.cpp replay/suite.cpp)
target_link_libraries(weft-replay PRIVATE weft::weft nlohmann_json::nlohmann_json)
# The time goes to the library, and optimizing the JSON code further only slows the build.
target_compile_options(weft-replay PRIVATE $<$<CONFIG:Release>:-O1>)
