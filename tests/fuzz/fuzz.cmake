# The parsers' fuzz targets: in a seeded test, and with Clang in a program for scripts/fuzz.

add_test_folder(fuzz)
add_library(weft_fuzzer_main OBJECT EXCLUDE_FROM_ALL fuzz/libfuzzer/main.cpp)
set(programs weft_fuzz_test weft_fuzzer_main)

if(WEFT_LIBFUZZER)
  # Only the parsers are instrumented. The linker takes these objects before the libraries' own.
  file(GLOB parsers ../src/io/*.cpp ../src/core/*.cpp ../src/core/os/*.cpp
    ../models/reading/*.cpp ../models/text/*.cpp ../models/text/*/*.cpp
    ../models/images/*.cpp ../models/templates/*.cpp)
  add_executable(weft_fuzzer fuzz/libfuzzer/main.cpp fuzz/targets.cpp ${parsers})
  set(sanitizers -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all)
  target_compile_options(weft_fuzzer PRIVATE ${sanitizers} -O1 -g1 -D_GLIBCXX_ASSERTIONS)
  # A unity batch that the libraries need for another source may hold a parser too.
  target_link_options(weft_fuzzer PRIVATE ${sanitizers} LINKER:--allow-multiple-definition)
  target_link_libraries(weft_fuzzer PRIVATE nlohmann_json::nlohmann_json
    PkgConfig::WEFT_TEXT PkgConfig::WEFT_MEDIA)
  if(TARGET weft_onnx)
    file(GLOB_RECURSE reader ../onnx/*.cpp)
    target_sources(weft_fuzzer PRIVATE ${reader})
    set_source_files_properties(${reader} PROPERTIES INCLUDE_DIRECTORIES ${PROJECT_SOURCE_DIR}/onnx)
  endif()
  list(APPEND programs weft_fuzzer)
endif()

foreach(program ${programs})
  target_include_directories(${program} PRIVATE . ../src ../models)
  target_compile_definitions(${program} PRIVATE WEFT_TESTS="${CMAKE_CURRENT_SOURCE_DIR}")
  target_link_libraries(${program} PRIVATE weft::models fmt::fmt)
  use_onnx(${program})
endforeach()
