# weft's headers show none of its dependencies, but a program that links it needs these.
include(CMakeFindDependencyMacro)
find_dependency(Threads)
find_dependency(fmt 9)
if(@WEFT_VULKAN@)
  find_dependency(glslang CONFIG)
endif()

include("${CMAKE_CURRENT_LIST_DIR}/weft-targets.cmake")
include("${CMAKE_CURRENT_LIST_DIR}/weft-cuda-kernels.cmake")
