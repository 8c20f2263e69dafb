#pragma once

#include <cstdint>
#include <mutex>
#include <string>

#include "transport.h"

namespace weft::distributed {

/// This process's membership, from its first use to the process's end.
///
/// Before each collective, all ranks tell each other what they are about to do, and one that exits
/// says that instead. MPI itself would hang on such a mismatch, or mix unrelated data.
class Group {
 public:
  static Group& instance();
  Group(const Group&) = delete;
  Group& operator=(const Group&) = delete;
  ~Group();

  /// Throws unless all ranks have this intent. The lock is for the messages that follow.
  [[nodiscard]] std::unique_lock<std::mutex> agree_on(const std::string& intent);

  const transport::Place place;

 private:
  Group();

  std::int64_t process_;
  std::mutex mutex_;
  std::string loss_;  // Says which rank has ended, once one has.
};

}  // namespace weft::distributed
