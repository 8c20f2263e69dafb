# The models see only weft's public headers.

find_package(CURL 7.85 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(WEFT_FORMATS REQUIRED IMPORTED_TARGET GLOBAL
  libpcre2-8 oniguruma libutf8proc libjpeg libpng libexif libcrypto)
find_path(WEFT_STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb)

weft_add_library(weft_models)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
if(WEFT_STB_INCLUDE_DIR)
  list(FILTER sources EXCLUDE REGEX "/images/no_pixels[.]cpp$")
  target_include_directories(weft_models SYSTEM PRIVATE ${WEFT_STB_INCLUDE_DIR})
  target_sources(weft_models PRIVATE images/pixels.cpp)
else()
  message(WARNING "stb_image.h was not found, so weft::models will not decode JPEG and PNG files. "
    "WEFT_STB_INCLUDE_DIR names its folder.")
endif()
list(FILTER sources EXCLUDE REGEX "/images/pixels[.]cpp$")

# Tokenizers and sampling have loops of their own. The rest leaves its work to the library.
set(hot "/(text/[^/]+|sampling)[.]cpp$")
set(hot_sources ${sources})
list(FILTER hot_sources INCLUDE REGEX ${hot})
list(FILTER sources EXCLUDE REGEX ${hot})
weft_add_batches(weft_models text ${hot_sources})
weft_add_batches(weft_models models ${sources} OPTIONS $<${WEFT_IS_OPTIMIZED}:-O1>)
target_include_directories(weft_models PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(weft_models
  PUBLIC weft::weft
  PRIVATE fmt::fmt CURL::libcurl PkgConfig::WEFT_FORMATS)

# stb shifts negative numbers, and defines functions that are not needed here.
set_source_files_properties(images/pixels.cpp PROPERTIES
  COMPILE_OPTIONS "-fwrapv;-fno-sanitize=shift;-Wno-unused-function")
