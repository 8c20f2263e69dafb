# WEFT_VULKAN is on by default where Vulkan's headers and glslang are found.
find_path(WEFT_VULKAN_INCLUDE_DIR vulkan/vulkan_core.h HINTS $ENV{VULKAN_SDK}/include)
find_package(glslang CONFIG QUIET)
set(vulkan_found OFF)
if(WEFT_VULKAN_INCLUDE_DIR AND TARGET glslang::glslang-default-resource-limits)
  set(vulkan_found ON)
endif()

weft_feature(WEFT_VULKAN "Build the Vulkan driver" ${vulkan_found} "Vulkan's headers and glslang \
12 or newer. On Debian: apt-get install libvulkan-dev glslang-dev glslang-tools spirv-tools")

set(WEFT_GLSLANG_TARGETS glslang::SPIRV glslang::glslang glslang::glslang-default-resource-limits)
block(PROPAGATE WEFT_GLSLANG_FLAGS WEFT_HIDE_GLSLANG)
  if(WEFT_VULKAN)
    # glslang's own .pc files leave out some of what it needs, so its CMake targets are asked.
    set(flags "")
    foreach(target ${WEFT_GLSLANG_TARGETS})
      weft_add_library_flags(${target})
    endforeach()
    # A static library must come after all that use it.
    list(REVERSE flags)
    list(REMOVE_DUPLICATES flags)
    list(REVERSE flags)
    set(WEFT_GLSLANG_FLAGS ${flags})

    # A user's shared library that holds a static weft holds glslang too. It must not export that,
    # or it would clash with the glslang of the application that loads it.
    # Each archive gets a flag of its own, since mold 1.10 runs out of memory on a list of them.
    if(NOT APPLE AND NOT BUILD_SHARED_LIBS)
      list(TRANSFORM flags REPLACE "^-l(.*)" "lib\\1.a")
      list(FILTER flags INCLUDE REGEX "[.]a$")
      list(TRANSFORM flags REPLACE ".*/" "")
      list(TRANSFORM flags PREPEND -Wl,--exclude-libs= OUTPUT_VARIABLE WEFT_HIDE_GLSLANG)
    endif()
  endif()
endblock()
