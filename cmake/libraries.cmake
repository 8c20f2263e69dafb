# What weft's libraries have in common. BUILD_SHARED_LIBS chooses their kind.

# A project that names no build type still wants a fast weft.
set(WEFT_IS_OPTIMIZED $<OR:$<CONFIG:Release>,$<CONFIG:>>)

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
      "LINKER:--version-script=${script}" LINKER:--exclude-libs,ALL LINKER:--gc-sections)
    set_target_properties(${target} PROPERTIES LINK_DEPENDS ${script} INSTALL_RPATH $ORIGIN)
  endif()
endfunction()
