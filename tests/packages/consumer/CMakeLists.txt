cmake_minimum_required(VERSION 3.25)
project(consumer LANGUAGES CXX)

if(FETCH_FROM)
  include(FetchContent)
  FetchContent_Declare(weft GIT_REPOSITORY ${FETCH_FROM} GIT_TAG ${FETCH_TAG})
  FetchContent_MakeAvailable(weft)
elseif(WITH_COMPONENTS)
  find_package(weft 0.1 REQUIRED COMPONENTS language)
  add_executable(language language.cpp)
  target_link_libraries(language PRIVATE weft::language)
  # Or the linker would hide a library that is asked for but not used.
  target_link_options(language PRIVATE LINKER:--no-as-needed)
  if(TARGET weft::models OR TARGET PkgConfig::WEFT_MEDIA)
    message(FATAL_ERROR "The component 'language' looked for image or audio libraries")
  endif()

  find_package(weft 0.1 REQUIRED COMPONENTS models distributed)
  add_executable(components components.cpp)
  target_link_libraries(components PRIVATE weft::models weft::distributed)
else()
  find_package(weft 0.1 REQUIRED)
endif()

if(WITH_ONNX)
  find_package(weft 0.1 REQUIRED COMPONENTS onnx)
  add_executable(onnx onnx.cpp)
  target_link_libraries(onnx PRIVATE weft::onnx)
endif()

add_library(program OBJECT main.cpp)
set_target_properties(program PROPERTIES POSITION_INDEPENDENT_CODE ON)
target_link_libraries(program PRIVATE weft::weft)

add_executable(consumer $<TARGET_OBJECTS:program>)
target_link_libraries(consumer PRIVATE weft::weft)

# The same code as a shared library, such as an application's plugin.
add_library(plugin MODULE $<TARGET_OBJECTS:program>)
target_link_libraries(plugin PRIVATE weft::weft)

weft_find_nvcc()
if(WEFT_NVCC)
  file(WRITE "${PROJECT_BINARY_DIR}/a folder/factor.h" "constexpr float factor = 3;")
  add_executable(kernels kernels.cpp)
  target_include_directories(kernels PRIVATE "${PROJECT_BINARY_DIR}/a folder")
  target_link_libraries(kernels PRIVATE weft::weft)
  weft_add_cuda_kernels(kernels FILES scale.cu)
endif()
