# Builds the shared libraries, checks what the core one exports and its size, and installs them.
include(${CMAKE_CURRENT_LIST_DIR}/steps.cmake)

# With the same settings, the objects of the static build serve again.
set(settings CMAKE_BUILD_TYPE WEFT_BATCH_SIZE WEFT_PRECOMPILE_HEADERS WEFT_VULKAN WEFT_MPI
  WEFT_ONNX)
load_cache(${BUILD} READ_WITH_PREFIX static_ ${settings} WEFT_VULKAN_ENABLED)
set(ENV{CMAKE_CXX_COMPILER_LAUNCHER} "${CMAKE_CURRENT_LIST_DIR}/reuse-object;${BUILD}")
foreach(setting ${settings})
  list(APPEND definitions -D${setting}=${static_${setting}})
endforeach()
set(BUILD ${scratch}/shared)
run(${CMAKE_COMMAND} -S ${root} -B ${BUILD} ${toolchain} ${definitions} --log-level=WARNING
  -DBUILD_SHARED_LIBS=ON -DWEFT_BUILD_PROGRAMS=OFF)
unset(ENV{CMAKE_CXX_COMPILER_LAUNCHER})
run(${CMAKE_COMMAND} --build ${BUILD} --parallel ${cores})

run(strip -o ${scratch}/stripped.so ${BUILD}/src/libweft.so)
file(SIZE ${scratch}/stripped.so bytes)
message(STATUS "The stripped core library has ${bytes} bytes")
if(bytes GREATER 18000000 OR (bytes GREATER 10000000 AND NOT static_WEFT_VULKAN_ENABLED))
  message(SEND_ERROR "That is too large")
endif()

# Each exported name must be weft's, and made of words that the public headers use.
file(GLOB_RECURSE headers ${root}/include/*.h)
read_output(text cat ${headers})
string(REGEX MATCHALL "[A-Za-z_0-9]+" public_words "${text}")
list(REMOVE_DUPLICATES public_words)
file(GLOB onnx_library ${BUILD}/onnx/libweft_onnx.so)
read_output(symbols nm --dynamic --defined-only --demangle --format=just-symbols
  ${BUILD}/src/libweft.so ${BUILD}/models/libweft_language.so ${BUILD}/models/libweft_models.so
  ${BUILD}/distributed/libweft_distributed.so ${onnx_library})
string(REGEX REPLACE "\\[abi:cxx11\\]|(typeinfo|typeinfo name|vtable) for " "" symbols "${symbols}")
string(REGEX REPLACE "[(<[][^\n]*" "" symbols "${symbols}")
string(REGEX MATCHALL "[^\n]+" symbols "${symbols}")
foreach(symbol ${symbols})
  string(REGEX MATCHALL "[A-Za-z_0-9]+" words "${symbol}")
  list(REMOVE_ITEM words ${public_words})
  if(words OR NOT symbol MATCHES "^weft::")
    message(SEND_ERROR "${symbol} is exported, but is no part of the API")
  endif()
endforeach()

include(${CMAKE_CURRENT_LIST_DIR}/install.cmake)
