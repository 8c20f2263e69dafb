# What weft's libraries have in common. BUILD_SHARED_LIBS chooses their kind.

# A project that names no build type still wants a fast weft.
set(WEFT_IS_OPTIMIZED $<OR:$<CONFIG:Release>,$<CONFIG:>>)

# The target weft_NAME is weft::NAME to its users. Further arguments are its sources.
function(weft_add_library target)
  string(REGEX REPLACE "^weft_" "" name ${target})
  add_library(${target} ${ARGN})
  add_library(weft::${name} ALIAS ${target})
  # Only what a public header declares, between its two visibility pragmas, is exported.
  set_target_properties(${target} PROPERTIES
    EXPORT_NAME ${name} POSITION_INDEPENDENT_CODE ON DEFINE_SYMBOL ""
    CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON
    VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  target_compile_options(${target} PRIVATE
    -ffunction-sections -fdata-sections $<${WEFT_IS_OPTIMIZED}:-O2>)
  if(BUILD_SHARED_LIBS AND NOT APPLE)
    set(script ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/unexported.map)
    target_link_options(${target} PRIVATE
      "LINKER:--version-script=${script}" LINKER:--exclude-libs,ALL LINKER:--gc-sections)
    set_target_properties(${target} PROPERTIES LINK_DEPENDS ${script} INSTALL_RPATH $ORIGIN)
  endif()
endfunction()
