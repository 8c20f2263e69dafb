# What the scripts of this folder share. Each is run as
#
#   cmake -DBUILD=<a build folder> -P <script>
include_guard()
cmake_policy(VERSION 3.25)

function(run)
  execute_process(COMMAND ${ARGV} COMMAND_ERROR_IS_FATAL ANY)
endfunction()

function(read_output result)
  execute_process(COMMAND ${ARGN} OUTPUT_VARIABLE output OUTPUT_STRIP_TRAILING_WHITESPACE
    COMMAND_ERROR_IS_FATAL ANY)
  set(${result} "${output}" PARENT_SCOPE)
endfunction()

file(REAL_PATH ${CMAKE_CURRENT_LIST_DIR}/../.. root)
read_output(scratch mktemp -d -t weft-package-XXXXXX)
file(COPY ${CMAKE_CURRENT_LIST_DIR}/consumer DESTINATION ${scratch})
cmake_host_system_information(RESULT cores QUERY NUMBER_OF_LOGICAL_CORES)

# A sanitized library links only with the same compiler and flags.
load_cache(${BUILD} READ_WITH_PREFIX weft_ CMAKE_CXX_COMPILER CMAKE_CXX_FLAGS CMAKE_GENERATOR)
set(toolchain -G ${weft_CMAKE_GENERATOR} -DCMAKE_CXX_COMPILER=${weft_CMAKE_CXX_COMPILER}
  -DCMAKE_CXX_FLAGS=${weft_CMAKE_CXX_FLAGS})

# Builds a target of the consumer in ${scratch}/build, and runs its training program. Further
# arguments configure it.
function(consume target)
  file(REMOVE_RECURSE ${scratch}/build)
  run(${CMAKE_COMMAND} -S ${scratch}/consumer -B ${scratch}/build ${toolchain} ${ARGN})
  run(${CMAKE_COMMAND} --build ${scratch}/build --target ${target} --parallel ${cores})
  run(${scratch}/build/consumer)
endfunction()
