find_package(ZLIB REQUIRED)

add_executable(fashion_mnist
  fashion_mnist/idx.cpp
  fashion_mnist/main.cpp
  fashion_mnist/progress_bar.cpp
  fashion_mnist/settings.cpp)
target_link_libraries(fashion_mnist PRIVATE weft::weft ZLIB::ZLIB)

# Each file in custom_ops/ is a program, example_NAME, that checks itself on every device.
file(GLOB custom_op_sources CONFIGURE_DEPENDS custom_ops/*.cpp)
foreach(source ${custom_op_sources})
  cmake_path(GET source STEM name)
  add_executable(example_${name} ${source})
  target_link_libraries(example_${name} PRIVATE weft::weft)
endforeach()
