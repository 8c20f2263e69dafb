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

block()
  list(TRANSFORM CMAKE_DL_LIBS PREPEND -l OUTPUT_VARIABLE loader)
  install_library(weft "${PROJECT_DESCRIPTION}" PACKAGES fmt zlib
    FLAGS ${WEFT_GLSLANG_FLAGS} ${WEFT_HIDE_GLSLANG} -pthread ${loader})
endblock()
block()
  set(flags "")
  if(WEFT_MPI)
    weft_add_library_flags(MPI::MPI_CXX)
  endif()
  install_library(weft_distributed "Training across processes" FLAGS ${flags})
endblock()
if(TARGET weft_models)
  install_library(weft_models "Pretrained models"
    PACKAGES libcurl oniguruma libutf8proc libjpeg libpng libexif libcrypto)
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
