# WEFT_VULKAN is on by default where Vulkan's headers and glslang are found.
find_path(WEFT_VULKAN_INCLUDE_DIR vulkan/vulkan_core.h HINTS $ENV{VULKAN_SDK}/include)
find_package(glslang CONFIG QUIET)
set(vulkan_found OFF)
if(WEFT_VULKAN_INCLUDE_DIR AND TARGET glslang::glslang-default-resource-limits)
  set(vulkan_found ON)
endif()

option(WEFT_VULKAN "Build the Vulkan driver" ${vulkan_found})
if(WEFT_VULKAN AND NOT vulkan_found)
  message(FATAL_ERROR "WEFT_VULKAN needs Vulkan's headers and glslang 12 or newer. On Debian: "
    "apt-get install libvulkan-dev glslang-dev glslang-tools spirv-tools")
endif()
