find_package(benchmark REQUIRED)

add_executable(weft-overhead overhead.cpp)
target_link_libraries(weft-overhead PRIVATE weft::weft benchmark::benchmark_main)

add_executable(weft-custom-ops custom_ops.cpp)
target_link_libraries(weft-custom-ops PRIVATE weft::weft benchmark::benchmark_main)

add_executable(weft-gpu-times gpu.cpp)
target_link_libraries(weft-gpu-times PRIVATE weft::weft)

add_executable(weft-plans plans.cpp)
target_link_libraries(weft-plans PRIVATE weft::weft benchmark::benchmark_main)
