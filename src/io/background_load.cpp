// Copying a model into new memory takes far longer than one pass over it, since the system must
// first supply and clear each page. So the first products read around the copy, from the file
// itself, and the copy starts once that stops paying or the cores are idle.
//
// The tensors are cut into chunks, each of which is read by the first thread that needs it.

#include "io/background_load.h"

#include <algorithm>
#include <chrono>
#include <deque>
#include <future>
#include <system_error>
#include <thread>

#include "core/arithmetic.h"
#include "core/fork.h"
#include "core/polling.h"
#include "core/tensor_arena.h"
#include "core/tensor_impl.h"
#include "cpu/threads/blocking_loop.h"

namespace weft {
namespace {

/// Threads that fault on the same huge page would each clear one.
constexpr std::int64_t chunk_bytes = 1 << 22;
/// The copy starts after so long without a read from the file, and at the latest after the second.
constexpr std::chrono::milliseconds idle_time(200);
constexpr std::chrono::seconds longest_delay(5);

class TensorLoad {
 public:
  TensorLoad(const std::vector<Tensor>& tensors, ReadSlices read, std::shared_ptr<void> lease)
      : read_(std::make_shared<const ReadSlices>(std::move(read))), lease_(std::move(lease)) {
    for (std::size_t i = 0; i < tensors.size(); ++i) {
      const Tensor& tensor = tensors[i];
      const std::int64_t bytes = tensor.numel() * size_of(tensor.dtype());
      const std::int64_t slice = bytes > 0 && tensor.dim() > 0 ? bytes / tensor.size(0) : 1;
      const std::int64_t step = round_up(chunk_bytes, slice);
      const std::int64_t start = starts_.back();
      for (std::int64_t begin = 0; begin < bytes; begin += step)
        chunks_.emplace_back(i, start + begin, start + std::min(begin + step, bytes));
      storages_.push_back(impl_of(tensor).storage);
      starts_.push_back(start + bytes);
    }
  }

  void load_all() { load(0, starts_.back()); }

  void load_tensor(std::size_t tensor) {
    is_wanted_ = true;
    load(starts_[tensor], starts_[tensor + 1]);
  }

  /// The body of the background thread.
  void run() {
    wait_for_turn();
    bool is_whole = true;
    try {
      load_all();
    } catch (const std::exception&) {
      is_whole = false;  // Whoever needs a missing chunk reads it again, and so gets the error.
    }
    const std::lock_guard lock(mutex_);
    lease_ = nullptr;
    if (is_whole) read_ = nullptr;
  }

  PendingValues::Reader reader_of(std::size_t tensor) {
    const auto first = first_chunk_from(starts_[tensor]);
    const auto last = first_chunk_from(starts_[tensor + 1]);
    const std::lock_guard lock(mutex_);
    if (std::all_of(first, last, [](const Chunk& chunk) { return chunk.is_loaded.load(); }))
      return {};
    return
        [this, tensor, read = read_, lease = lease_](std::int64_t begin, std::span<std::byte> to) {
          bytes_read_around_ += std::ssize(to);
          (*read)(tensor, begin, to);
        };
  }

 private:
  /// Its bounds count the bytes of all tensors.
  struct Chunk {
    Chunk(std::size_t owner, std::int64_t first, std::int64_t last)
        : tensor(owner), begin(first), end(last) {}

    std::size_t tensor;
    std::int64_t begin;
    std::int64_t end;
    LongMutex mutex;
    std::atomic<bool> is_loaded = false;
  };

  std::deque<Chunk>::iterator first_chunk_from(std::int64_t position) {
    return std::ranges::lower_bound(chunks_, position, {}, &Chunk::begin);
  }

  void wait_for_turn() {
    using Clock = std::chrono::steady_clock;
    // One pass is a little more than all bytes, if a table of embeddings is also the head.
    const std::int64_t enough = starts_.back() + starts_.back() / 2;
    std::int64_t seen = 0;
    Clock::time_point last_read = Clock::now();
    const auto is_due = [&] {
      const std::int64_t bytes = bytes_read_around_;
      if (std::exchange(seen, bytes) != bytes) last_read = Clock::now();
      return is_wanted_ || bytes > enough || Clock::now() - last_read > idle_time;
    };
    poll_until(is_due, longest_delay);
  }

  void load(std::int64_t begin, std::int64_t end) {
    std::unique_lock lock(mutex_);
    const std::shared_ptr<const ReadSlices> read = read_;
    lock.unlock();
    if (!read) return;
    cpu::parallel_for_blocking(end - begin, chunk_bytes, [&](std::int64_t from, std::int64_t to) {
      std::for_each(first_chunk_from(begin + from), first_chunk_from(begin + to),
                    [&](Chunk& chunk) { load_chunk(chunk, *read); });
    });
  }

  void load_chunk(Chunk& chunk, const ReadSlices& read) {
    const std::lock_guard lock(chunk.mutex);
    if (chunk.is_loaded) return;
    if (const std::shared_ptr<Storage> storage = storages_[chunk.tensor].lock()) {
      const std::int64_t offset = chunk.begin - starts_[chunk.tensor];
      read(chunk.tensor, offset, std::span(storage->data + offset, chunk.end - chunk.begin));
    }
    chunk.is_loaded = true;
  }

  std::vector<std::weak_ptr<Storage>> storages_;  // A tensor that has been freed is skipped.
  std::vector<std::int64_t> starts_ = {0};
  std::deque<Chunk> chunks_;
  std::atomic<std::int64_t> bytes_read_around_ = 0;
  std::atomic<bool> is_wanted_ = false;
  Mutex mutex_;                             // Guards the rest.
  std::shared_ptr<const ReadSlices> read_;  // Null once all is loaded, which closes the file.
  std::shared_ptr<void> lease_;
};

}  // namespace

void load_now(const std::vector<Tensor>& tensors, ReadSlices read) {
  TensorLoad(tensors, std::move(read), nullptr).load_all();
}

void load_in_background(const std::vector<Tensor>& tensors, ReadSlices read,
                        std::shared_ptr<void> lease) {
  const auto load = std::make_shared<TensorLoad>(tensors, std::move(read), std::move(lease));
  std::promise<void> started;
  const std::future<void> has_started = started.get_future();
  try {
    std::thread([load, started = std::move(started)]() mutable {
      // A child of fork() would lack this thread, and would not share the weights with its parent.
      const NoFork no_fork;
      started.set_value();
      load->run();
    }).detach();
  } catch (const std::system_error&) {
    return load->load_all();
  }
  has_started.wait();
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    make_pending(tensors[i], {.wait = [load, i] { load->load_tensor(i); },
                              .reader = [load, i] { return load->reader_of(i); }});
  }
}

}  // namespace weft
