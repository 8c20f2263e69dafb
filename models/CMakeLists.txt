# The models see only weft's public headers. weft::language is all of them but the decoders of image
# and audio files, which weft::models adds.

find_package(CURL 7.85 REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(WEFT_TEXT REQUIRED IMPORTED_TARGET GLOBAL oniguruma libutf8proc libcrypto)

file(GLOB_RECURSE sources RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.cpp)
set(media_sources ${sources})
list(FILTER media_sources INCLUDE REGEX "^(images|audio)/")
# These have loops of their own. The rest leaves its work to the library.
set(hot_sources ${sources})
list(FILTER hot_sources INCLUDE REGEX "^(text/[^/]+|blocks/winograd_linear|sampling|vision/resize|speech/resampler)[.]cpp$")
list(REMOVE_ITEM sources ${media_sources} ${hot_sources})
set(lightly_optimized OPTIONS $<${WEFT_IS_OPTIMIZED}:-O1>)

weft_add_library(weft_language)
weft_add_batches(weft_language text ${hot_sources})
weft_add_batches(weft_language models ${sources} ${lightly_optimized})
target_include_directories(weft_language PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
# Debian's Oniguruma defines regcomp and regexec too, with other flags. The C library must come before
# it, or they would replace the real ones for the whole program, its Vulkan driver included. CMake
# would drop a plain -lc.
target_link_libraries(weft_language
  PUBLIC weft::weft
  PRIVATE fmt::fmt CURL::libcurl -Wl,-lc PkgConfig::WEFT_TEXT)

# The Python package can do without the rest, and then reads no such files.
set(need "")
if(WEFT_BUILD_MODELS OR WEFT_BUILD_TESTS OR WEFT_BUILD_PROGRAMS)
  set(need REQUIRED)
endif()
pkg_check_modules(WEFT_MEDIA ${need} IMPORTED_TARGET GLOBAL libjpeg libpng libexif sndfile)
if(NOT WEFT_MEDIA_FOUND)
  return()
endif()

weft_add_library(weft_models)
weft_add_batches(weft_models media ${media_sources} ${lightly_optimized})
if(BUILD_SHARED_LIBS)
  # A shared weft::language keeps its copy of this to itself.
  weft_add_batches(weft_models reading reading/file.cpp ${lightly_optimized})
endif()
target_include_directories(weft_models PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(weft_models PUBLIC weft::language PRIVATE fmt::fmt PkgConfig::WEFT_MEDIA)
