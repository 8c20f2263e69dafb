#include "group.h"

#include <array>
#include <cstdlib>
#include <vector>

#include <weft/ops/random.h>
#include <weft/os.h>

namespace weft::distributed {
namespace {

constexpr std::string_view leaving = "exit";

/// A longer one is cut off.
using Intent = std::array<char, 256>;

// Dropout may run before the group's first use. The launcher's variables tell the rank that early,
// without starting MPI.
[[maybe_unused]] const bool knows_launched_rank = [] {
  for (const char* name : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK"}) {
    if (const char* rank = std::getenv(name)) {
      set_dropout_stream(std::strtoull(rank, nullptr, 10));
      return true;
    }
  }
  return false;
}();

}  // namespace

Group& Group::instance() {
  static Group group;
  return group;
}

Group::Group()
    : place(transport::is_launched() ? transport::join() : transport::Place()),
      process_(os::process_id()) {
  if (place.size > 1 && !knows_launched_rank) set_dropout_stream(place.rank);
}

Group::~Group() {
  if (os::process_id() != process_) return;
  try {
    const auto lock = agree_on(std::string(leaving));
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the ranks that go on report it.
  }
  transport::leave();
}

std::unique_lock<std::mutex> Group::agree_on(const std::string& intent) {
  if (place.size == 1) return {};
  if (os::process_id() != process_)
    throw Error(ErrorKind::unsupported, "a child of fork is no member of the group");
  std::unique_lock lock(mutex_);
  if (!loss_.empty()) throw Error(ErrorKind::io, loss_);
  Intent own = {};
  intent.copy(own.data(), own.size() - 1);
  std::vector<Intent> all(place.size);
  transport::all_gather(own.data(), all.data(), sizeof own);

  std::string mismatch;
  for (int rank = 0; rank < place.size; ++rank) {
    const std::string other = "rank " + std::to_string(rank);
    if (all[rank].data() == leaving) loss_ = other + " has ended";
    if (all[rank] != own)
      mismatch = other + " is at " + all[rank].data() + ", and rank " + std::to_string(place.rank) +
                 " at " + own.data();
  }
  if (mismatch.empty()) return lock;
  throw loss_.empty() ? Error(ErrorKind::argument, mismatch) : Error(ErrorKind::io, loss_);
}

int rank() { return Group::instance().place.rank; }
int size() { return Group::instance().place.size; }

}  // namespace weft::distributed
