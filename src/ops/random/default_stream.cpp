#include "ops/random/default_stream.h"

#include <array>
#include <atomic>
#include <mutex>

#include <weft/ops/random.h>

#include "core/os/process.h"
#include "core/tensor_impl.h"

namespace weft {
namespace default_stream {
namespace {

using Position = std::array<std::int64_t, 2>;

/// It is static memory, so that the handlers of fork() allocate nothing.
alignas(Allocator::alignment) constinit Position position = {};
constinit std::atomic<std::uint64_t> dropout_stream = 0;

constinit std::mutex fork_mutex;  // Held during each fork(). It guards the two below.
constinit Position position_at_fork = {};
constinit std::uint64_t forks_at_position = 0;

/// The finalizer of SplitMix64: a bijection that keeps 0, and takes near numbers far apart.
std::uint64_t scrambled(std::uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

bool is_default(const Tensor& state) {
  return first_byte(state) == reinterpret_cast<std::byte*>(position.data());
}

/// Forks are counted from the last draw, so a run that resumes from a checkpoint gets the children
/// of one that never stopped, if it draws before it forks. The parent's own stream is unchanged.
void number_fork() {
  fork_mutex.lock();
  const Position now = {std::atomic_ref(position[0]).load(), std::atomic_ref(position[1]).load()};
  forks_at_position = now == position_at_fork ? forks_at_position + 1 : 1;
  position_at_fork = now;
}

void seed_child() {
  std::uint64_t seed = forks_at_position;
  for (const std::int64_t field : position_at_fork) {
    seed = scrambled(scrambled(seed) + static_cast<std::uint64_t>(field));
  }
  position = {static_cast<std::int64_t>(seed), 0};
  fork_mutex.unlock();
}

// A program may fork before its first draw, so this cannot wait for one.
[[maybe_unused]] const bool follows_forks = [] {
  os::on_fork(
      {.before = number_fork, .in_parent = [] { fork_mutex.unlock(); }, .in_child = seed_child});
  return true;
}();

}  // namespace

Tensor state() {
  Tensor view = placeholder({DType::i64, {2}});
  impl_of(view).storage->data = reinterpret_cast<std::byte*>(position.data());
  return view;
}

void note_restart(const Tensor& state) {
  if (!is_default(state)) return;
  const std::lock_guard lock(fork_mutex);
  forks_at_position = 0;
}

std::uint64_t dropout_seed(const Tensor& state, std::uint64_t seed) {
  return is_default(state) ? seed ^ scrambled(dropout_stream) : seed;
}

}  // namespace default_stream

void set_dropout_stream(std::uint64_t stream) { default_stream::dropout_stream = stream; }

}  // namespace weft
