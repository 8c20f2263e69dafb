find_package(ZLIB REQUIRED)

add_executable(fashion_mnist
  fashion_mnist/idx.cpp
  fashion_mnist/main.cpp
  fashion_mnist/progress_bar.cpp
  fashion_mnist/settings.cpp)
target_link_libraries(fashion_mnist PRIVATE weft::weft ZLIB::ZLIB)
