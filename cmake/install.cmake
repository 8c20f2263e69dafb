# The packages that find_package and pkg-config find, and those that cpack makes. Their paths are
# relative, so an install may be moved.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/weft)

# Static libraries need the libraries that they use, as other packages and as flags.
function(install_library target description)
  cmake_parse_arguments(PARSE_ARGV 2 static "" "" "PACKAGES;FLAGS")
  string(REPLACE _ - package ${target})
  install(TARGETS ${target} EXPORT ${package}-targets)
  install(EXPORT ${package}-targets NAMESPACE weft:: DESTINATION ${package_dir})

  if(NOT BUILD_SHARED_LIBS)
    list(JOIN static_PACKAGES " " requires)
    list(JOIN static_FLAGS " " libraries)
  endif()
  if(NOT target STREQUAL weft)
    string(PREPEND requires "weft ")
  endif()
  file(RELATIVE_PATH prefix_from_here ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_PREFIX})
  configure_file(cmake/weft.pc.in ${package}.pc @ONLY)
  install(FILES ${PROJECT_BINARY_DIR}/${package}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endfunction()

# glslang's own .pc files leave out some of what it needs, so its CMake targets are asked.
function(add_library_flags target)
  get_target_property(type ${target} TYPE)
  if(NOT type STREQUAL INTERFACE_LIBRARY)
    get_target_property(file ${target} LOCATION)
    list(APPEND flags ${file})
  endif()
  get_target_property(needs ${target} INTERFACE_LINK_LIBRARIES)
  string(REGEX REPLACE "\\$<LINK_ONLY:([^>]*)>" "\\1" needs "${needs}")
  foreach(need ${needs})
    if(TARGET ${need})
      add_library_flags(${need})
    endif()
  endforeach()
  set(flags ${flags} PARENT_SCOPE)
endfunction()

block()
  set(flags "")
  if(WEFT_VULKAN)
    foreach(target SPIRV glslang glslang-default-resource-limits)
      add_library_flags(glslang::${target})
    endforeach()
    # A static library must come after all that use it.
    list(REVERSE flags)
    list(REMOVE_DUPLICATES flags)
    list(REVERSE flags)
  endif()
  list(TRANSFORM CMAKE_DL_LIBS PREPEND -l OUTPUT_VARIABLE loader)
  install_library(weft "${PROJECT_DESCRIPTION}" PACKAGES fmt zlib FLAGS ${flags} -pthread ${loader})
endblock()
install_library(weft_distributed "Training across processes" FLAGS ${MPI_CXX_LIBRARIES})
if(TARGET weft_models)
  install_library(weft_models "Pretrained models" PACKAGES libcurl libpcre2-8 libutf8proc)
endif()
install(DIRECTORY include/weft DESTINATION include)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})

write_basic_package_version_file(weft-config-version.cmake COMPATIBILITY AnyNewerVersion)
configure_file(cmake/weft-config.cmake weft-config.cmake @ONLY)
install(FILES
  ${PROJECT_BINARY_DIR}/weft-config.cmake ${PROJECT_BINARY_DIR}/weft-config-version.cmake
  cmake/weft-cuda-kernels.cmake cmake/weft-embed-ptx.cmake
  DESTINATION ${package_dir})

if(PROJECT_IS_TOP_LEVEL)
  include(cmake/cpack.cmake)
endif()
