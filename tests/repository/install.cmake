# Installs a build, moves the install, and builds and runs a program against it.
#
#   cmake -DBUILD=<a build folder> -P install.cmake
cmake_minimum_required(VERSION 3.25)

function(run)
  execute_process(COMMAND ${ARGV} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

set(scratch ${BUILD}/tests/install)
file(REMOVE_RECURSE ${scratch})
run(${CMAKE_COMMAND} --install ${BUILD} --prefix ${scratch}/first)
file(RENAME ${scratch}/first "${scratch}/moved prefix")

if(EXISTS ${BUILD}/bin/weft)
  run("${scratch}/moved prefix/bin/weft" --version)
endif()

# A sanitized library links only with the same compiler and flags.
load_cache(${BUILD} READ_WITH_PREFIX weft_ CMAKE_CXX_COMPILER CMAKE_CXX_FLAGS CMAKE_GENERATOR)
run(${CMAKE_COMMAND} -S ${CMAKE_CURRENT_LIST_DIR}/consumer -B ${scratch}/consumer
  -G ${weft_CMAKE_GENERATOR} "-DCMAKE_PREFIX_PATH=${scratch}/moved prefix"
  -DCMAKE_CXX_COMPILER=${weft_CMAKE_CXX_COMPILER} -DCMAKE_CXX_FLAGS=${weft_CMAKE_CXX_FLAGS})
run(${CMAKE_COMMAND} --build ${scratch}/consumer)
run(${scratch}/consumer/consumer)
run(${scratch}/consumer/tokens ${CMAKE_CURRENT_LIST_DIR}/../models/data/gpt2)

# Where there is nvcc, the consumer has kernels, which must follow a change to what they include.
set(kernels ${scratch}/consumer/kernels)
if(EXISTS ${kernels})
  run(${kernels} "0f40400000")
  file(WRITE "${scratch}/consumer/a folder/factor.h" "constexpr float factor = 5;")
  run(${CMAKE_COMMAND} --build ${scratch}/consumer --target kernels)
  run(${kernels} "0f40A00000")
endif()
file(REMOVE_RECURSE ${scratch})
