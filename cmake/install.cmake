# The packages that find_package and pkg-config find, and those that cpack makes. Their paths are
# relative, so an install may be moved.
include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/weft)

# BASE is the package of weft's own that this one builds on. Static libraries also need the other
# libraries that they use, as PACKAGES and as FLAGS.
function(install_library target description)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" BASE "PACKAGES;FLAGS")
  string(REPLACE _ - package ${target})
  install(TARGETS ${target} EXPORT ${package}-targets)
  install(EXPORT ${package}-targets NAMESPACE weft:: DESTINATION ${package_dir})

  if(NOT BUILD_SHARED_LIBS)
    list(JOIN arg_PACKAGES " " requires)
    list(JOIN arg_FLAGS " " libraries)
  endif()
  if(arg_BASE)
    string(PREPEND requires "${arg_BASE} ")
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
  install_library(weft_distributed "Training across processes" BASE weft FLAGS ${flags})
endblock()
if(TARGET weft_language)
  # models/CMakeLists.txt says why the C library comes before Oniguruma.
  install_library(weft_language "Pretrained models, without decoders of image and audio files" BASE weft
    PACKAGES libcurl oniguruma libutf8proc libcrypto FLAGS -lc)
endif()
if(TARGET weft_models)
  install_library(weft_models "Pretrained models" BASE weft-language
    PACKAGES libjpeg libpng libexif sndfile)
endif()
if(TARGET weft_onnx)
  install_library(weft_onnx "Models from ONNX files" BASE weft)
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
