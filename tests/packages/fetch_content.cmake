# Builds a program whose project fetches weft's last commit.
include(${CMAKE_CURRENT_LIST_DIR}/steps.cmake)

read_output(commit git -C ${root} rev-parse HEAD)
# One instruction set is enough to prove it, in half the time.
consume(all -DFETCH_FROM=file://${root} -DFETCH_TAG=${commit} -DWEFT_X86_TARGETS=)
foreach(folder tests tools examples benchmarks models python)
  if(EXISTS ${scratch}/build/_deps/weft-build/${folder})
    message(FATAL_ERROR "The project also built weft's ${folder}")
  endif()
endforeach()
file(REMOVE_RECURSE ${scratch})
