# `cpack` in the build folder makes a .tar.gz, and on Debian's relatives a .deb.

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_VENDOR weft)
set(CPACK_PACKAGE_CONTACT "The weft project")
set(CPACK_PACKAGE_FILE_NAME weft-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_STRIP_FILES ON)

find_program(WEFT_DPKG_SHLIBDEPS dpkg-shlibdeps)
if(WEFT_DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
  set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
  set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()

# Whoever links the static libraries needs these too.
if(NOT BUILD_SHARED_LIBS)
  set(packages libfmt-dev zlib1g-dev)
  if(WEFT_VULKAN)
    list(APPEND packages glslang-dev glslang-tools spirv-tools)
  endif()
  list(JOIN packages ", " CPACK_DEBIAN_PACKAGE_DEPENDS)
  set(for_models pkgconf libcurl4-openssl-dev libssl-dev libonig-dev libutf8proc-dev libjpeg-dev
    libpng-dev libexif-dev libsndfile1-dev)
  list(JOIN for_models ", " CPACK_DEBIAN_PACKAGE_RECOMMENDS)
  set(CPACK_DEBIAN_PACKAGE_SUGGESTS libopenmpi-dev)
endif()

include(CPack)
