#include <algorithm>

#include <weft/io/raw_file.h>

#include "core/arithmetic.h"
#include "core/fail.h"
#include "core/os/pages.h"
#include "core/tensor_arena.h"
#include "core/tensor_impl.h"
#include "cpu/threads/blocking_loop.h"
#include "io/input_file.h"

namespace weft {
namespace {

/// Smaller tensors stay out of the arena, where each would keep a huge page from being evicted.
constexpr std::int64_t least_evictable_bytes = 32 << 10;

void require_inside(const InputFile& file, std::uint64_t offset, std::uint64_t count) {
  if (offset > file.size() || count > file.size() - offset) {
    fail(ErrorKind::format, "{} bytes at offset {} reach past the end of the file, which has {}",
         count, offset, file.size());
  }
}

}  // namespace

RawFile::RawFile(const std::string& path) : file_(std::make_shared<InputFile>(path)) {}

RawFile::RawFile(std::span<const std::byte> memory) : file_(std::make_shared<InputFile>(memory)) {}

std::uint64_t RawFile::size() const { return file_->size(); }

void RawFile::read(std::uint64_t offset, std::span<std::byte> to) const {
  require_inside(*file_, offset, to.size());
  file_->read_into(to.data(), offset, to.size());
}

std::vector<Tensor> RawFile::read_tensors(const std::vector<Location>& locations) const {
  std::vector<std::int64_t> ends;  // Of each tensor, among the bytes of all.
  std::vector<Spec> large;
  const auto bytes_of = [&](std::size_t i) { return ends[i] - (i > 0 ? ends[i - 1] : 0); };
  for (const auto& [offset, dtype, shape] : locations) {
    const std::int64_t bytes = checked_mul(Spec(dtype, shape).numel(), size_of(dtype));
    require_inside(*file_, offset, bytes);
    ends.push_back(checked_add(ends.empty() ? 0 : ends.back(), bytes));
    if (bytes >= least_evictable_bytes) large.emplace_back(dtype, shape);
  }
  const std::vector<Tensor> in_arena = allocate_in_arena(large);
  std::vector<Tensor> tensors;
  for (std::size_t i = 0, next = 0; i < locations.size(); ++i) {
    tensors.push_back(bytes_of(i) >= least_evictable_bytes
                          ? in_arena[next++]
                          : allocate_tensor({locations[i].dtype, locations[i].shape}));
  }

  const auto read_range = [&](std::int64_t begin, std::int64_t end) {
    for (std::size_t i = std::ranges::upper_bound(ends, begin) - ends.begin(); begin < end; ++i) {
      const std::int64_t skipped = begin - (ends[i] - bytes_of(i));
      const std::int64_t count = std::min(end, ends[i]) - begin;
      std::byte* const to = first_byte(tensors[i]) + skipped;
      file_->read_into(to, locations[i].offset + skipped, count);
      // C++ may read only 0 or 1 as a bool.
      for (std::int64_t j = 0; tensors[i].dtype() == DType::boolean && j < count; ++j)
        to[j] = std::min(to[j], std::byte{1});
      begin += count;
    }
  };
  cpu::parallel_for_blocking(ends.empty() ? 0 : ends.back(), os::huge_page_bytes, read_range);
  for (const Tensor& tensor : in_arena) make_evictable(tensor);
  return tensors;
}

}  // namespace weft
