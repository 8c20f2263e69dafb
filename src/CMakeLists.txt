file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
file(GLOB_RECURSE kernel_sources CONFIGURE_DEPENDS cpu/*.cpp)
if(WEFT_VULKAN)
  list(FILTER sources EXCLUDE REGEX "/vulkan/no_vulkan[.]cpp$")
else()
  list(FILTER sources EXCLUDE REGEX "/vulkan/(api|buffers|compiler|driver|hardware)[.]cpp$")
endif()

weft_add_library(weft ${sources})
target_compile_features(weft PUBLIC cxx_std_20)
target_include_directories(weft
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>
  PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(weft PRIVATE
  fmt::fmt ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS}
  $<BUILD_INTERFACE:nlohmann_json::nlohmann_json>)

# Only Highway's headers are used. Its shared library calibrates a timer when it is loaded, which
# would add about 6 ms to the start of every program.
target_include_directories(weft SYSTEM PRIVATE
  $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_definitions(weft PRIVATE HWY_IS_DEBUG_BUILD=0)

# Every GPU library is opened at run time, so that programs start where there is none.
if(WEFT_VULKAN)
  target_include_directories(weft SYSTEM PRIVATE ${WEFT_VULKAN_INCLUDE_DIR})
  target_link_libraries(weft PRIVATE
    glslang::SPIRV glslang::glslang glslang::glslang-default-resource-limits)
  # glslang is built without type information, which UndefinedBehaviorSanitizer would ask it for.
  set_source_files_properties(gpu/drivers/vulkan/compiler.cpp PROPERTIES COMPILE_OPTIONS -fno-rtti)
endif()

# Results stay IEEE: a multiply and an add fuse only where the source says so.
target_compile_options(weft PRIVATE
  -ffp-contract=off -fno-math-errno -fno-trapping-math -fno-semantic-interposition)

# Kernels gain from -O3's loop vectorizer. Elsewhere it only costs size and build time.
set(kernel_options $<${WEFT_IS_OPTIMIZED}:-O3>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  # AVX3_DL would be one more copy of every kernel, and its processors run the AVX-512 ones.
  set(disabled HWY_AVX3_DL)
  set(targets sse4 avx2 avx512)
  set(highway_names HWY_SSE4 HWY_AVX2 HWY_AVX3)
  foreach(target name IN ZIP_LISTS targets highway_names)
    if(NOT target IN_LIST WEFT_X86_TARGETS)
      set(disabled "(${disabled}|${name})")
    endif()
  endforeach()
  list(APPEND kernel_options -mssse3 "-DHWY_DISABLED_TARGETS=${disabled}")
else()
  # Kernels keep vectors in arrays, which needs a length that is known when compiling: NEON's.
  list(APPEND kernel_options -DHWY_COMPILE_ONLY_STATIC
    "-DHWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
endif()
set_source_files_properties(${kernel_sources} PROPERTIES COMPILE_OPTIONS "${kernel_options}")

if(WEFT_PRECOMPILE_HEADERS)
  target_precompile_headers(weft PRIVATE <algorithm> <cmath> <functional> <memory> <mutex> <optional>
    <span> <string> <variant> <vector> <fmt/core.h>)
  set_source_files_properties(${kernel_sources} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endif()
