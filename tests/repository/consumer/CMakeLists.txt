cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

find_package(weft 0.1 REQUIRED COMPONENTS models)

add_executable(consumer main.cpp)
target_link_libraries(consumer PRIVATE weft::weft)

add_executable(tokens tokens.cpp)
target_link_libraries(tokens PRIVATE weft::models)

weft_find_nvcc()
if(WEFT_NVCC)
  file(WRITE "${PROJECT_BINARY_DIR}/a folder/factor.h" "constexpr float factor = 3;")
  add_executable(kernels kernels.cpp)
  target_include_directories(kernels PRIVATE "${PROJECT_BINARY_DIR}/a folder")
  target_link_libraries(kernels PRIVATE weft::weft)
  weft_add_cuda_kernels(kernels FILES scale.cu)
endif()
