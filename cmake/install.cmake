# The package that find_package(weft) finds. Its paths are relative, so an install may be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/weft)
install(TARGETS weft EXPORT weft-targets)
install(DIRECTORY include/weft DESTINATION include)
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DOCDIR})
install(EXPORT weft-targets NAMESPACE weft:: DESTINATION ${package_dir})
if(TARGET weft_models)
  install(TARGETS weft_models EXPORT weft-models-targets)
  install(EXPORT weft-models-targets NAMESPACE weft:: DESTINATION ${package_dir})
endif()

write_basic_package_version_file(weft-config-version.cmake COMPATIBILITY SameMinorVersion)
configure_file(cmake/weft-config.cmake weft-config.cmake @ONLY)
install(FILES
  ${PROJECT_BINARY_DIR}/weft-config.cmake ${PROJECT_BINARY_DIR}/weft-config-version.cmake
  cmake/weft-cuda-kernels.cmake cmake/weft-embed-ptx.cmake
  DESTINATION ${package_dir})
