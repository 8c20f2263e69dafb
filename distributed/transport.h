// How bytes get from rank to rank: transport_mpi.cpp, or transport_alone.cpp where there is no MPI.

#pragma once

#include <cstdint>
#include <cstdlib>

#include <weft/distributed.h>

namespace weft::distributed::transport {

/// Whether mpirun or its like started this process.
inline bool is_launched() {
  return std::getenv("OMPI_COMM_WORLD_SIZE") || std::getenv("PMI_SIZE") || std::getenv("PMIX_RANK");
}

struct Place {
  int rank = 0;
  int size = 1;
};

/// For a process that was launched.
Place join();
void leave();

// For groups of more than one, and from one thread at a time.

/// `to` has room for `bytes` from each rank.
void all_gather(const void* from, void* to, std::int64_t bytes);
void broadcast(void* data, std::int64_t bytes, int root);
/// For f32, f64 and i64. A mean is only summed.
void all_reduce(void* data, std::int64_t count, DType dtype, ReduceOp op);

}  // namespace weft::distributed::transport
