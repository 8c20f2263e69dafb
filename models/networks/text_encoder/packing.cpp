#include "networks/text_encoder/packing.h"

#include <algorithm>
#include <bit>
#include <map>

namespace weft::models::text_encoder {
namespace {

/// Each row as a batch of its own.
std::vector<PackedBatch> fill_rows(std::span<const std::int64_t> lengths, std::int64_t row_tokens) {
  std::multimap<std::int64_t, std::int64_t> waiting;  // From lengths to texts.
  for (std::int64_t text = std::ssize(lengths) - 1; text >= 0; --text)
    waiting.emplace(lengths[text], text);
  std::vector<PackedBatch> rows;
  while (!waiting.empty()) {
    const std::int64_t room = std::max(row_tokens, padded_length(waiting.rbegin()->first));
    PackedBatch& row = rows.emplace_back();
    std::int64_t used = 0;
    for (auto too_long = waiting.end(); too_long != waiting.begin();
         too_long = waiting.upper_bound(room - used)) {
      const auto longest = std::prev(too_long);
      row.texts.push_back({longest->second, used});
      used += longest->first;
      waiting.erase(longest);
    }
    row.rows = 1;
    row.length = padded_length(used);
  }
  return rows;
}

}  // namespace

std::int64_t padded_length(std::int64_t length) {
  const auto power = static_cast<std::int64_t>(std::bit_floor(static_cast<std::uint64_t>(length)));
  const std::int64_t step = std::max<std::int64_t>(power / 4, 8);
  return std::max((length + step - 1) / step * step, step);
}

std::vector<PackedBatch> pack(std::span<const std::int64_t> lengths, const PackingLimits& limits) {
  const std::vector<PackedBatch> rows = fill_rows(lengths, limits.row_tokens);
  std::vector<PackedBatch> batches;
  for (auto row = rows.begin(); row != rows.end();) {
    const std::int64_t length = row->length;
    const auto most =
        static_cast<std::size_t>(std::max<std::int64_t>(limits.batch_tokens / length, 1));
    std::size_t alike = 1;
    while (alike < most && row + alike != rows.end() && row[alike].length == length) ++alike;
    PackedBatch& batch = batches.emplace_back();
    batch.length = length;
    for (const auto end = row + std::bit_floor(alike); row != end; ++row, ++batch.rows) {
      for (const PackedText& each : row->texts)
        batch.texts.push_back({each.text, batch.rows * length + each.start});
    }
  }
  return batches;
}

}  // namespace weft::models::text_encoder
