# The models see only weft's public headers.

find_package(CURL 7.85 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(WEFT_FORMATS REQUIRED IMPORTED_TARGET GLOBAL
  oniguruma libutf8proc libjpeg libpng libexif libcrypto)

weft_add_library(weft_models)
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)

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
