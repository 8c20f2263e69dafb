# What weft's libraries have in common. BUILD_SHARED_LIBS chooses their kind.

# A project that names no build type still wants a fast weft.
set(WEFT_IS_OPTIMIZED $<OR:$<CONFIG:Release>,$<CONFIG:>>)

# Packed relocations save 0.3 MB. They need glibc 2.36, which refuses those that mold 1.10 writes.
set(WEFT_PACKING -fuse-ld=bfd LINKER:-z,pack-relative-relocs)
if(BUILD_SHARED_LIBS AND NOT CMAKE_CROSSCOMPILING)
  include(CheckCXXSourceRuns)
  set(CMAKE_REQUIRED_LINK_OPTIONS -fPIE -pie LINKER:--fatal-warnings ${WEFT_PACKING})
  check_cxx_source_runs("int a; int* volatile b = &a; int main() { return b != &a; }"
    WEFT_PACKS_RELOCATIONS)
  unset(CMAKE_REQUIRED_LINK_OPTIONS)
endif()

# How a library's sources are compiled. Only what a public header declares, between its two
# visibility pragmas, is exported.
function(weft_compile_as_library target optimization)
  set_target_properties(${target} PROPERTIES POSITION_INDEPENDENT_CODE ON DEFINE_SYMBOL ""
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)
  target_compile_options(${target} PRIVATE
    -ffunction-sections -fdata-sections $<${WEFT_IS_OPTIMIZED}:${optimization}>)
endfunction()

# Takes a target and the arguments of target_precompile_headers.
function(weft_precompile_headers)
  if(WEFT_PRECOMPILE_HEADERS)
    target_precompile_headers(${ARGV})
  endif()
endfunction()

# The target weft_NAME is weft::NAME to its users. Further arguments are its sources.
function(weft_add_library target)
  string(REGEX REPLACE "^weft_" "" name ${target})
  add_library(${target} ${ARGN})
  add_library(weft::${name} ALIAS ${target})
  weft_compile_as_library(${target} -O2)
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${name}
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  if(BUILD_SHARED_LIBS AND NOT APPLE)
    set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/unexported.map)
    target_link_options(${target} PRIVATE
      "LINKER:--version-script=${script}" LINKER:--exclude-libs,ALL LINKER:--gc-sections
      LINKER:-Bsymbolic-functions "$<$<BOOL:${WEFT_PACKS_RELOCATIONS}>:${WEFT_PACKING}>")
    set_target_properties(${target} PROPERTIES LINK_DEPENDS ${script} INSTALL_RPATH $ORIGIN)
  endif()
endfunction()

# Appends to `flags` what links an imported target, and all that it needs.
function(weft_add_library_flags target)
  get_target_property(type ${target} TYPE)
  if(NOT type STREQUAL INTERFACE_LIBRARY)
    get_target_property(file ${target} LOCATION)
    list(APPEND flags ${file})
  endif()
  get_target_property(needs ${target} INTERFACE_LINK_LIBRARIES)
  string(REGEX REPLACE "\\$<LINK_ONLY:([^>]*)>" "\\1" needs "${needs}")
  if(NOT needs)
    set(needs "")
  endif()
  foreach(need ${needs})
    if(TARGET ${need})
      weft_add_library_flags(${need})
    elseif(need MATCHES "^[-/]")
      list(APPEND flags ${need})
    elseif(need MATCHES "^[A-Za-z0-9_-]+$")
      list(APPEND flags -l${need})
    endif()
  endforeach()
  set(flags ${flags} PARENT_SCOPE)
endfunction()

# Declares an option that is ON, OFF or AUTO, and sets a variable of its name to ON or OFF. AUTO, the
# default, follows `found` at each configure, so that a library which is installed later is used.
# For scripts, the cache has the outcome as NAME_ENABLED.
function(weft_feature name description found remedy)
  set(${name} AUTO CACHE STRING "${description}: ON, OFF or AUTO")
  set(enabled OFF)
  if(${name} AND found)
    set(enabled ON)
  elseif(${name} AND NOT ${name} STREQUAL "AUTO")
    message(FATAL_ERROR "${name} needs ${remedy}")
  endif()
  set(${name} ${enabled} PARENT_SCOPE)
  set(${name}_ENABLED ${enabled} CACHE INTERNAL "")
endfunction()
