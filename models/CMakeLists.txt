# The models see only weft's public headers.

find_package(CURL 7.85 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(WEFT_TEXT REQUIRED IMPORTED_TARGET GLOBAL libpcre2-8>=10.40 libutf8proc)
find_path(WEFT_STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
if(WEFT_STB_INCLUDE_DIR)
  list(FILTER sources EXCLUDE REGEX "/images/no_pixels[.]cpp$")
  include_directories(SYSTEM ${WEFT_STB_INCLUDE_DIR})
else()
  message(WARNING "stb_image.h was not found, so weft::models will not decode JPEG and PNG files. "
    "WEFT_STB_INCLUDE_DIR names its folder.")
  list(FILTER sources EXCLUDE REGEX "/images/pixels[.]cpp$")
endif()
weft_add_library(weft_models ${sources})
target_include_directories(weft_models PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(weft_models
  PUBLIC weft::weft
  PRIVATE fmt::fmt CURL::libcurl PkgConfig::WEFT_TEXT $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

# stb shifts negative numbers, and defines functions that are not needed here.
set_source_files_properties(images/pixels.cpp PROPERTIES
  COMPILE_OPTIONS "-fwrapv;-fno-sanitize=shift;-Wno-unused-function")
