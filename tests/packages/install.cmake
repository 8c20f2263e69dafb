# Installs a build, moves the install, and builds programs against it with CMake and pkg-config.
include(${CMAKE_CURRENT_LIST_DIR}/steps.cmake)

set(prefix "${scratch}/moved prefix")
run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${scratch}/first)
file(RENAME ${scratch}/first "${prefix}")
if(EXISTS ${BUILD}/bin/weft)
  run("${prefix}/bin/weft" --version)
endif()

consume(all "-DCMAKE_PREFIX_PATH=${prefix}" -DWITH_COMPONENTS=ON)
run(${scratch}/build/components ${root}/tests/models/data/gpt2)
file(GET_RUNTIME_DEPENDENCIES EXECUTABLES ${scratch}/build/consumer RESOLVED_DEPENDENCIES_VAR needs)
if(needs MATCHES "curl|models|mpi")
  message(FATAL_ERROR "A program on the core library alone needs ${needs}")
endif()

read_output(exports nm --dynamic --defined-only --demangle ${scratch}/build/libplugin.so)
if(exports MATCHES "[^\n]*(glslang|spv)[^\n]*")
  message(FATAL_ERROR "A shared library that holds weft exports ${CMAKE_MATCH_0}")
endif()

# Where there is nvcc, the consumer has kernels, which must follow a change to what they include.
set(kernels ${scratch}/build/kernels)
if(EXISTS ${kernels})
  run(${kernels} "0f40400000")
  file(WRITE "${scratch}/build/a folder/factor.h" "constexpr float factor = 5;")
  run(${CMAKE_COMMAND} --build ${scratch}/build --target kernels)
  run(${kernels} "0f40A00000")
endif()

function(build_with_pkg_config source)
  file(GLOB_RECURSE found "${prefix}/*/weft.pc")
  cmake_path(GET found PARENT_PATH folder)
  set(ENV{PKG_CONFIG_PATH} "${folder}")
  read_output(flags pkg-config --cflags --libs ${ARGN})
  separate_arguments(flags UNIX_COMMAND "${weft_CMAKE_CXX_FLAGS} ${flags}")
  run(${weft_CMAKE_CXX_COMPILER} -std=c++20 ${scratch}/consumer/${source} ${flags}
    "-Wl,-rpath,${folder}/.." -o ${scratch}/program)
  run(${scratch}/program ${root}/tests/models/data/gpt2)
endfunction()
build_with_pkg_config(main.cpp weft)
build_with_pkg_config(components.cpp weft-models weft-distributed)
file(REMOVE_RECURSE ${scratch})
