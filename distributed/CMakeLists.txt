# Like the models, this sees only weft's public headers. WEFT_MPI is on by default where MPI is found.

set(MPI_CXX_SKIP_MPICXX ON)
if(NOT CMAKE_CROSSCOMPILING AND (WEFT_MPI OR NOT DEFINED WEFT_MPI))
  find_package(MPI QUIET COMPONENTS CXX GLOBAL)
endif()
weft_feature(WEFT_MPI "Let weft::distributed span the processes of mpirun" "${MPI_CXX_FOUND}"
  "MPI. On Debian: apt-get install libopenmpi-dev")
set(WEFT_MPI ${WEFT_MPI} PARENT_SCOPE)

weft_add_library(weft_distributed)
target_link_libraries(weft_distributed PUBLIC weft::weft)
if(WEFT_MPI)
  set(transport transport_mpi.cpp)
  target_link_libraries(weft_distributed PRIVATE MPI::MPI_CXX)
else()
  set(transport transport_alone.cpp)
endif()
weft_add_batches(weft_distributed distributed
  collectives.cpp data_parallel.cpp group.cpp ${transport})
