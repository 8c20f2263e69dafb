# What builds weft and its programs, from conda-forge: micromamba create --file environment.yml
name: weft
channels:
  - conda-forge
dependencies:
  - cxx-compiler
  - cmake>=3.25
  - ninja
  - pkg-config
  - libhwy
  - xbyak
  - eigen=3.4
  - fmt
  - nlohmann_json
  - zlib
  # The Vulkan driver.
  - libvulkan-headers
  - glslang
  # The models.
  - libcurl
  - openssl
  - oniguruma
  - libutf8proc
  - libjpeg-turbo
  - libpng
  - libexif
  - libsndfile
  # The programs and the tests.
  - cli11
  - benchmark
  - gtest
  - rapidcheck
  - libboost-devel
  - dlpack
  - simde
