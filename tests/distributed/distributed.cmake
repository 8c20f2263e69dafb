add_test_folder(distributed)
target_link_libraries(weft_distributed_test PRIVATE weft::distributed)
add_executable(weft_dying_rank distributed/dying/main.cpp)
target_link_libraries(weft_dying_rank PRIVATE weft::distributed)

# Open MPI does not free all its memory, and its threads mislead ThreadSanitizer.
if(NOT WEFT_MPI OR CMAKE_CXX_FLAGS MATCHES "-fsanitize=thread")
  return()
endif()
set(mpirun ${CMAKE_COMMAND} -E env ASAN_OPTIONS=detect_leaks=0 OMPI_ALLOW_RUN_AS_ROOT=1
  OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_btl=self,vader
  ${MPIEXEC_EXECUTABLE} -n)

foreach(ranks 2 3)
  add_test(NAME mpi/${ranks}
    COMMAND ${mpirun} ${ranks} $<TARGET_FILE:weft_distributed_test> --gtest_brief=1)
endforeach()

foreach(way exit kill)
  add_test(NAME mpi/${way} COMMAND ${mpirun} 2 $<TARGET_FILE:weft_dying_rank> ${way})
endforeach()
set_tests_properties(mpi/exit PROPERTIES PASS_REGULAR_EXPRESSION "rank 1 has ended")
set_tests_properties(mpi/kill PROPERTIES PASS_REGULAR_EXPRESSION "rank 1 .*signal 9")

add_executable(weft_funneled_rank distributed/funneled/main.cpp)
target_link_libraries(weft_funneled_rank PRIVATE weft::distributed MPI::MPI_CXX)
add_test(NAME mpi/funneled COMMAND ${mpirun} 2 $<TARGET_FILE:weft_funneled_rank>)
