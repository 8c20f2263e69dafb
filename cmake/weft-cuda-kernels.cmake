# weft_add_cuda_kernels(<target> FILES <file>... [ARCHITECTURE <number>] [OPTIONS <option>...])
#
# Compiles each file to PTX with nvcc, and embeds that in the target. For NAME.cu the target can
# include <weft_kernels/NAME.h>, which declares `weft::KernelSource weft_kernels::NAME()`. The
# driver finishes PTX for any device from ARCHITECTURE on, which is 75 by default. nvcc gets the
# target's include folders and definitions, and WEFT_NVCC says where it is.
function(weft_add_cuda_kernels target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" ARCHITECTURE "FILES;OPTIONS")
  set(files ${arg_UNPARSED_ARGUMENTS} ${arg_FILES})
  if(NOT files)
    message(FATAL_ERROR "weft_add_cuda_kernels(${target}) was given no files")
  endif()
  if(NOT arg_ARCHITECTURE)
    set(arg_ARCHITECTURE 75)
  endif()
  weft_find_nvcc()
  if(NOT WEFT_NVCC)
    message(FATAL_ERROR "weft_add_cuda_kernels needs nvcc. Put it on the PATH, or set WEFT_NVCC.")
  endif()

  set(root ${CMAKE_CURRENT_BINARY_DIR}/${target}.kernels)
  set(includes $<TARGET_PROPERTY:${target},INCLUDE_DIRECTORIES>)
  set(definitions $<TARGET_PROPERTY:${target},COMPILE_DEFINITIONS>)
  set(embed ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/weft-embed-ptx.cmake)
  target_include_directories(${target} PRIVATE ${root})

  foreach(file IN LISTS files)
    cmake_path(ABSOLUTE_PATH file NORMALIZE)
    cmake_path(GET file STEM LAST_ONLY stem)
    string(MAKE_C_IDENTIFIER "${stem}" name)
    get_property(names TARGET ${target} PROPERTY WEFT_KERNEL_NAMES)
    if(name IN_LIST names)
      message(FATAL_ERROR "${target} has two kernel files that would be named ${name}: ${file}")
    endif()
    set_property(TARGET ${target} APPEND PROPERTY WEFT_KERNEL_NAMES ${name})

    file(CONFIGURE OUTPUT ${root}/weft_kernels/${name}.h @ONLY CONTENT [[
#pragma once

#include <weft/kernel_source.h>

namespace weft_kernels {
weft::KernelSource @name@();
}
]])
    add_custom_command(
      OUTPUT ${root}/${name}.cpp
      BYPRODUCTS ${root}/${name}.ptx
      COMMAND ${WEFT_NVCC} -ptx -std=c++17 -arch=compute_${arg_ARCHITECTURE}
              "$<$<BOOL:${includes}>:-I$<JOIN:${includes},;-I>>"
              "$<$<BOOL:${definitions}>:-D$<JOIN:${definitions},;-D>>"
              ${arg_OPTIONS} -MD -MF ${name}.d -MT weft_output -o ${name}.ptx ${file}
      COMMAND ${CMAKE_COMMAND} -DNAME=${name} -P ${embed}
      DEPENDS ${file} ${embed}
      DEPFILE ${root}/${name}.d
      WORKING_DIRECTORY ${root}
      COMMENT "Compiling ${stem} to PTX"
      COMMAND_EXPAND_LISTS VERBATIM)
    target_sources(${target} PRIVATE ${root}/${name}.cpp)
  endforeach()
endfunction()

# Sets WEFT_NVCC, which is false if there is none.
function(weft_find_nvcc)
  find_program(WEFT_NVCC nvcc HINTS $ENV{CUDA_HOME}/bin PATHS /usr/local/cuda/bin)
endfunction()
