// Starts MPI at a level that allows calls from the main thread alone, and then tries another.

#include <mpi.h>

#include <iostream>
#include <thread>

#include <weft/distributed.h>
#include <weft/error.h>

int main() {
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
  int refusals = 0;
  // The first try comes before the group exists.
  for (int round = 0; round < 2; ++round) {
    std::thread([&] {
      try {
        weft::distributed::barrier();
      } catch (const weft::Error& error) {
        std::cerr << error.what() << '\n';
        if (error.kind() == weft::ErrorKind::unsupported) ++refusals;
      }
    }).join();
    weft::distributed::barrier();
  }
  MPI_Finalize();
  return refusals == (provided < MPI_THREAD_SERIALIZED ? 2 : 0) ? 0 : 1;
}
