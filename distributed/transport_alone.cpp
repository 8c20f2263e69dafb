#include <string_view>

#include "transport.h"

namespace weft::distributed::transport {
namespace {

[[noreturn]] void fail_without_mpi() {
  throw Error(ErrorKind::unsupported,
              "this process is one of several, but weft was built without MPI");
}

}  // namespace

Place join() {
  for (const char* name : {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE"}) {
    if (const char* size = std::getenv(name); size && std::string_view(size) == "1") return {};
  }
  fail_without_mpi();
}

void leave() {}
void all_gather(const void*, void*, std::int64_t) { fail_without_mpi(); }
void broadcast(void*, std::int64_t, int) { fail_without_mpi(); }
void all_reduce(void*, std::int64_t, DType, ReduceOp) { fail_without_mpi(); }

}  // namespace weft::distributed::transport
