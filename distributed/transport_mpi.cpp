#include <mpi.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <string>

#include "transport.h"

namespace weft::distributed::transport {
namespace {

/// MPI counts in an int.
constexpr std::int64_t most_at_once = 1 << 28;

MPI_Comm group = MPI_COMM_NULL;  // Apart from the program's own messages.
MPI_Op smaller = MPI_OP_NULL;
MPI_Op larger = MPI_OP_NULL;
Place place;
bool started_mpi = false;

void check(int status) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> message = {};
  int length = 0;
  MPI_Error_string(status, message.data(), &length);
  throw Error(ErrorKind::io, "MPI failed: " + std::string(message.data(), length));
}

/// The group's lock is enough from MPI_THREAD_SERIALIZED on. MPI may provide less than it is asked
/// for, and a program that starts MPI itself may ask for less.
void require_thread_level() {
  int level = 0;
  int is_main = 0;
  check(MPI_Query_thread(&level));
  check(MPI_Is_thread_main(&is_main));
  if (level >= MPI_THREAD_SERIALIZED || is_main) return;
  throw Error(ErrorKind::unsupported,
              "MPI's thread level is below MPI_THREAD_SERIALIZED, so only the thread that started "
              "MPI may use weft::distributed");
}

/// MPI's own minimum and maximum may lose a NaN. Zeros are ordered, so that no rank differs.
template <bool WantsLarger>
void keep_extreme(void* from, void* to, int* count, MPI_Datatype* type) {
  const auto combine = [&](const auto* offered, auto* kept) {
    for (int i = 0; i < *count; ++i) {
      const bool wins = offered[i] == kept[i] ? std::signbit(offered[i]) != WantsLarger
                                              : (offered[i] > kept[i]) == WantsLarger;
      if (std::isnan(offered[i]) || (wins && !std::isnan(kept[i]))) kept[i] = offered[i];
    }
  };
  if (*type == MPI_FLOAT) return combine(static_cast<const float*>(from), static_cast<float*>(to));
  combine(static_cast<const double*>(from), static_cast<double*>(to));
}

MPI_Op operation_for(ReduceOp op, DType dtype) {
  if (op == ReduceOp::min) return dtype == DType::i64 ? MPI_MIN : smaller;
  if (op == ReduceOp::max) return dtype == DType::i64 ? MPI_MAX : larger;
  return op == ReduceOp::prod ? MPI_PROD : MPI_SUM;
}

}  // namespace

Place join() {
  int is_running = 0;
  check(MPI_Initialized(&is_running));
  if (!is_running) {
    int provided = 0;
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided));
    started_mpi = true;
  }
  require_thread_level();
  check(MPI_Comm_dup(MPI_COMM_WORLD, &group));
  check(MPI_Comm_set_errhandler(group, MPI_ERRORS_RETURN));
  check(MPI_Op_create(keep_extreme<false>, 1, &smaller));
  check(MPI_Op_create(keep_extreme<true>, 1, &larger));
  check(MPI_Comm_rank(group, &place.rank));
  check(MPI_Comm_size(group, &place.size));
  return place;
}

void leave() {
  if (started_mpi) MPI_Finalize();
}

void all_gather(const void* from, void* to, std::int64_t bytes) {
  // A program that uses MPI itself may have ended it.
  int has_ended = 0;
  check(MPI_Finalized(&has_ended));
  if (has_ended) throw Error(ErrorKind::io, "MPI has been finalized");
  // Every collective starts here, with the ranks' intents.
  require_thread_level();
  if (bytes <= most_at_once) {
    const auto count = static_cast<int>(bytes);
    return check(MPI_Allgather(from, count, MPI_BYTE, to, count, MPI_BYTE, group));
  }
  std::memcpy(static_cast<char*>(to) + place.rank * bytes, from, bytes);
  for (int root = 0; root < place.size; ++root)
    broadcast(static_cast<char*>(to) + root * bytes, bytes, root);
}

void broadcast(void* data, std::int64_t bytes, int root) {
  for (std::int64_t done = 0; done < bytes; done += most_at_once) {
    const auto count = static_cast<int>(std::min(bytes - done, most_at_once));
    check(MPI_Bcast(static_cast<char*>(data) + done, count, MPI_BYTE, root, group));
  }
}

void all_reduce(void* data, std::int64_t count, DType dtype, ReduceOp op) {
  MPI_Datatype type = dtype == DType::f32   ? MPI_FLOAT
                      : dtype == DType::f64 ? MPI_DOUBLE
                                            : MPI_INT64_T;
  for (std::int64_t done = 0; done < count; done += most_at_once) {
    check(MPI_Allreduce(MPI_IN_PLACE, static_cast<char*>(data) + done * size_of(dtype),
                        static_cast<int>(std::min(count - done, most_at_once)), type,
                        operation_for(op, dtype), group));
  }
}

}  // namespace weft::distributed::transport
