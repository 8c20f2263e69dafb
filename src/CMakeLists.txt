# The library is made of three parts, each optimized as far as it gains.

weft_add_library(weft)
target_compile_features(weft PUBLIC cxx_std_20)
target_include_directories(weft
  PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
target_link_libraries(weft PRIVATE fmt::fmt ZLIB::ZLIB Threads::Threads ${CMAKE_DL_LIBS})

function(add_part part optimization)
  add_library(${part} OBJECT)
  weft_compile_as_library(${part} ${optimization})
  target_include_directories(${part} PRIVATE . ../include)
  target_link_libraries(${part} PRIVATE fmt::fmt ZLIB::ZLIB nlohmann_json::nlohmann_json)
  # Results stay IEEE: a multiply and an add fuse only where the source says so.
  target_compile_options(${part} PRIVATE
    -ffp-contract=off -fno-math-errno -fno-trapping-math -fno-semantic-interposition)
  weft_precompile_headers(${part} PRIVATE <algorithm> <array> <atomic> <cmath> <cstring> <map>
    <mutex> <unordered_map> <weft/op.h> <weft/threads.h> core/fail.h core/tensor_impl.h ${ARGN})
  target_sources(weft PRIVATE $<TARGET_OBJECTS:${part}>)
endfunction()

# The CPU's kernels, which gain from the loop vectorizer.
add_part(weft_kernels -O3)
# What each call of an op goes through, and plans, of which each new shape makes one.
add_part(weft_hot -O2 <weft/ops.h> <weft/tile.h>)
# These save 6% of their size. Clang's tools, for which the sources are listed, refuse them.
if(CMAKE_CXX_COMPILER_ID STREQUAL GNU AND NOT WEFT_LIST_SOURCES)
  foreach(part weft_kernels weft_hot)
    target_compile_options(${part} PRIVATE
      -fno-align-jumps -fno-align-labels -fno-reorder-blocks-and-partition)
  endforeach()
  target_compile_options(weft_hot PRIVATE -fno-align-functions)
endif()
# What runs once for a model, a kernel or a file, and ops whose kernels far outlast their calls.
add_part(weft_cold -Os <weft/ops.h> <weft/tile.h>)

file(GLOB_RECURSE remaining RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS *.cpp)

# Gives a part the remaining sources that match a pattern, as batches called `name`.
function(take part name pattern)
  set(taken ${remaining})
  list(FILTER taken INCLUDE REGEX "${pattern}")
  list(REMOVE_ITEM remaining ${taken})
  set(remaining ${remaining} PARENT_SCOPE)
  weft_add_batches(${part} ${name} ${taken} ${ARGN})
endfunction()

# Every GPU library is opened at run time, so that programs start where there is none.
if(WEFT_VULKAN)
  list(REMOVE_ITEM remaining gpu/drivers/vulkan/no_vulkan.cpp)
  target_link_libraries(weft PRIVATE ${WEFT_GLSLANG_TARGETS})
  target_link_options(weft INTERFACE ${WEFT_HIDE_GLSLANG})
  target_link_libraries(weft_cold PRIVATE ${WEFT_GLSLANG_TARGETS})
  target_include_directories(weft_cold SYSTEM PRIVATE ${WEFT_VULKAN_INCLUDE_DIR})
  # glslang is built without type information, which UndefinedBehaviorSanitizer would ask it for.
  take(weft_cold glslang "/vulkan/compiler[.]cpp$" OPTIONS -fno-rtti)
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/batch/glslang_1.cpp
    PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
else()
  list(FILTER remaining EXCLUDE REGEX "/vulkan/(api|buffers|compiler|driver|hardware)[.]cpp$")
endif()

# The integer kernels need intrinsics, so each instruction set has a file with options of its own.
list(FILTER remaining EXCLUDE REGEX "/quantized/isa/")
function(add_integer_kernels name)
  weft_add_batches(weft_kernels ${name} cpu/quantized/isa/${name}.cpp OPTIONS ${ARGN})
  set_source_files_properties(${CMAKE_CURRENT_BINARY_DIR}/batch/${name}_1.cpp
    PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endfunction()
add_integer_kernels(baseline $<${WEFT_IS_OPTIMIZED}:-O1>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_integer_kernels(avx2 -mavx2 -mfma -mf16c)
  add_integer_kernels(avx_vnni -mavx2 -mfma -mf16c -mavxvnni)
  add_integer_kernels(avx512_vnni -mavx512f -mavx512bw -mavx512vl -mavx512vnni -mfma -mf16c)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  add_integer_kernels(neon_dot -march=armv8.2-a+dotprod)
endif()

# Highway includes each batch of these again for each instruction set.
set(vectorized "")
foreach(source ${remaining})
  file(STRINGS ${source} is_vectorized REGEX "^#include <hwy/foreach_target[.]h>")
  if(is_vectorized)
    list(APPEND vectorized ${source})
  endif()
endforeach()
list(REMOVE_ITEM remaining ${vectorized})
weft_add_batches(weft_kernels simd ${vectorized} WEIGHT 2
  OPTIONS -DHWY_TARGET_INCLUDE=__BASE_FILE__)

take(weft_hot eigen "^cpu/linalg/eigen[.]cpp$")
target_include_directories(weft_hot SYSTEM PRIVATE
  $<TARGET_PROPERTY:Eigen3::Eigen,INTERFACE_INCLUDE_DIRECTORIES>)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(REMOVE_ITEM remaining cpu/generator/no_x86.cpp)
  target_include_directories(weft_hot SYSTEM PRIVATE
    $<TARGET_PROPERTY:xbyak::xbyak,INTERFACE_INCLUDE_DIRECTORIES>)
else()
  list(FILTER remaining EXCLUDE REGEX "^cpu/generator/x86")
endif()
take(weft_hot generator "^cpu/generator/")
# An object file of its own lets benchmarks/scaling.cpp replace it.
take(weft_kernels pool "^cpu/threads/thread_pool[.]cpp$")
take(weft_cold cpu_analyses "^cpu/(blocks/block_lowering|fft/plan|row_function|tiles/(program|row_form))")
take(weft_kernels cpu "^cpu/")
take(weft_cold json "^core/json[.]cpp$")
take(weft_cold system "^core/(state_dict|os/(atomic_file|cgroup|files|machine))")
take(weft_cold inspection
  "^(core/profiler|autograd/gradcheck|plan/(explain|independence|ownership|padding_proofs))")
set(brief_passes channels_last concatenation epilogue folding match_ packing row_fusion upsampling)
list(JOIN brief_passes | brief_passes)
take(weft_cold brief_passes "^plan/(backward_trace|buckets|passes/(${brief_passes}))")
take(weft_cold rare "^(autograd/anomaly|dispatch/tuning|ops/print|plan/all_caches)")
take(weft_hot core "^core/")
take(weft_cold gpu "^(tile|gpu)/")
take(weft_hot dispatch "^(dispatch|autograd)/")
take(weft_cold portable "^ops/portable/")
set(large_ops attention/ complex/ linalg/ losses/ quantized/ random/ signal/ indexing/embedding_bag
  "normalization/(batch|group|local)" "reduction/(associative|order|search|sort|statistics|unique)"
  "spatial/(channels|convolution|grid|interpolate|max_pool|pooling|resample|volumes)")
list(JOIN large_ops | large_ops)
take(weft_cold large_ops "^ops/(${large_ops})")
take(weft_hot ops "^ops/")
take(weft_hot plan "^plan/")
take(weft_cold training "^(nn|optim|data)/")
take(weft_cold io "^io/")
if(remaining)
  message(FATAL_ERROR "src/CMakeLists.txt gives no part to ${remaining}")
endif()

# Only Highway's headers are used. Its shared library calibrates a timer when it is loaded, which
# would add about 6 ms to the start of every program.
foreach(part weft_kernels weft_hot)
  target_include_directories(${part} SYSTEM PRIVATE
    $<TARGET_PROPERTY:hwy::hwy,INTERFACE_INCLUDE_DIRECTORIES>)
endforeach()
target_compile_definitions(weft_kernels PRIVATE HWY_IS_DEBUG_BUILD=0)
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
  target_compile_options(weft_kernels PRIVATE -mssse3 "-DHWY_DISABLED_TARGETS=${disabled}")
else()
  # Kernels keep vectors in arrays, which needs a length that is known when compiling: NEON's.
  target_compile_options(weft_kernels PRIVATE -DHWY_COMPILE_ONLY_STATIC
    "-DHWY_DISABLED_TARGETS=(HWY_SVE|HWY_SVE2|HWY_SVE_256|HWY_SVE2_128)")
endif()
