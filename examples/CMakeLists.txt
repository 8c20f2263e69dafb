# The time goes to the library, and optimizing its callers further only slows the build.
add_compile_options($<IF:$<CONFIG:Release>,-O1,-O0>)

add_executable(fashion_mnist)
weft_add_batches(fashion_mnist fashion_mnist
  fashion_mnist/idx.cpp fashion_mnist/main.cpp fashion_mnist/progress_bar.cpp)
weft_add_batches(fashion_mnist fashion_mnist_options fashion_mnist/settings.cpp OPTIONS -O0)
target_link_libraries(fashion_mnist PRIVATE weft::distributed ZLIB::ZLIB CLI11::CLI11)

add_executable(serving serving.cpp)
target_link_libraries(serving PRIVATE weft::weft)
weft_precompile_headers(serving PRIVATE <iostream> <weft/weft.h>)

add_executable(lora lora.cpp)
target_link_libraries(lora PRIVATE weft::language)

add_executable(fine_tune_classifier fine_tune_classifier.cpp)
target_link_libraries(fine_tune_classifier PRIVATE weft::language)

add_executable(own_architecture own_architecture.cpp)
target_link_libraries(own_architecture PRIVATE weft::language)

if(TARGET weft_onnx)
  add_executable(fine_tune_onnx fine_tune_onnx.cpp)
  target_link_libraries(fine_tune_onnx PRIVATE weft::onnx)
endif()

# Each file in these folders is a program, example_NAME, that checks itself on every device it can.
file(GLOB sources CONFIGURE_DEPENDS custom_ops/*.cpp native/*.cpp)
weft_find_nvcc()
if(NOT WEFT_NVCC)
  list(FILTER sources EXCLUDE REGEX "/built_kernels[.]cpp$")
endif()
foreach(source ${sources})
  cmake_path(GET source STEM name)
  add_executable(example_${name} ${source})
  target_include_directories(example_${name} PRIVATE .)
  target_link_libraries(example_${name} PRIVATE weft::weft)
  weft_precompile_headers(example_${name} REUSE_FROM serving)
  set_property(GLOBAL APPEND PROPERTY WEFT_EXAMPLES example_${name})
endforeach()

if(WEFT_NVCC)
  # The line numbers lead a profiler, and the tests' stand-in for a GPU, back to the source.
  weft_add_cuda_kernels(example_built_kernels
    FILES native/kernels/absolute.cu native/kernels/divide.cu OPTIONS -lineinfo)
endif()
