// The KV cache has a tensor for each layer, [2, members, shared heads, room, features]. Layers with
// a sliding window keep all tokens too, since `truncate` may go back to any of them.

#include <algorithm>
#include <bit>

#include <weft/cancellation.h>
#include <weft/memory.h>
#include <weft/ops/creation.h>

#include "decoder_parts.h"
#include "fail.h"

namespace weft::models {
namespace {

/// Short texts share one plan. The room doubles from here.
constexpr std::int64_t least_cache_room = 256;
constexpr std::int64_t max_batch_members = 1 << 16;

void require_known_tokens(const Tokens& tokens, std::int64_t vocabulary) {
  for (const std::int64_t token : tokens) {
    if (token < 0 || token >= vocabulary) {
      fail(ErrorKind::index, "the token {} is outside the model's vocabulary of {}", token,
           vocabulary);
    }
  }
}

}  // namespace

Batch::Batch(const Decoder& decoder, std::int64_t members, std::int64_t capacity)
    : decoder_(decoder), capacity_(capacity) {
  if (capacity < 1 || capacity > decoder.context_length()) {
    fail(ErrorKind::argument, "expected a capacity from 1 to the model's {} tokens, got {}",
         decoder.context_length(), capacity);
  }
  if (members < 1 || members > max_batch_members)
    fail(ErrorKind::argument, "expected 1 to {} members, got {}", max_batch_members, members);
  members_.resize(members);
  caches_.resize(decoder.parts_->network->s.layers());
}

Tensor Batch::append(std::int64_t member, const Tokens& tokens) {
  return read(member, tokens, /*wants_all=*/false).select(0, 0);
}

Tensor Batch::append_all(std::int64_t member, const Tokens& tokens) {
  return read(member, tokens, /*wants_all=*/true);
}

Tensor Batch::read(std::int64_t member, const Tokens& tokens, bool wants_all) {
  const std::int64_t position = size(member);
  const std::int64_t count = std::ssize(tokens);
  require_room(member, count);
  require_known_tokens(tokens, decoder_.vocabulary_size());
  prepare(member, position + count);
  Tensor logits =
      decoder_.parts_->plans.read(tokens, position, position + count, caches_of(member), wants_all);
  Tokens& text = members_[member].tokens;
  text.insert(text.end(), tokens.begin(), tokens.end());
  return logits;
}

Tensor Batch::step(const Tokens& tokens) {
  if (members_.empty()) fail(ErrorKind::argument, "the batch has no members left");
  if (tokens.size() != members_.size()) {
    fail(ErrorKind::argument, "expected a token for each of {} members, got {}", members(),
         tokens.size());
  }
  require_known_tokens(tokens, decoder_.vocabulary_size());
  std::vector<std::int64_t> positions(tokens.size());
  for (std::int64_t member = 0; member < members(); ++member) {
    require_room(member, 1);
    positions[member] = size(member);
  }
  for (std::int64_t member = 0; member < members(); ++member) prepare(member, size(member) + 1);
  Tensor logits = decoder_.parts_->plans.step(tokens, positions, caches_);
  for (std::int64_t member = 0; member < members(); ++member)
    members_[member].tokens.push_back(tokens[member]);
  return logits;
}

void Batch::truncate(std::int64_t member, std::int64_t size) {
  if (const std::int64_t present = this->size(member); size < 0 || size > present)
    fail(ErrorKind::argument, "a sequence of {} tokens cannot be cut to {}", present, size);
  members_[member].tokens.resize(size);
}

void Batch::copy(std::int64_t from, std::int64_t to) {
  require_member(to);
  const std::int64_t count = size(from);
  if (from == to) return;
  Member twin = members_[from];
  const Uncancellable all_or_nothing;
  for (const Tensor& cache : caches_) {
    if (count == 0) break;
    const Tensor used = cache.narrow(3, 0, count);
    used.select(1, to).copy_(used.select(1, from));
  }
  members_[to] = std::move(twin);
}

void Batch::remove(std::int64_t member) {
  require_member(member);
  const Uncancellable all_or_nothing;
  for (Tensor& cache : caches_) {
    if (!cache.defined()) continue;
    for (const Tensor& half : cache.unbind()) {
      for (std::int64_t later = member + 1; later < members(); ++later) {
        const Tensor used = half.narrow(2, 0, size(later));
        used.select(0, later - 1).copy_(used.select(0, later));
      }
    }
    cache = members() > 1 ? cache.narrow(1, 0, members() - 1) : Tensor();
  }
  members_.erase(members_.begin() + member);
}

std::int64_t Batch::size(std::int64_t member) const {
  require_member(member);
  return std::ssize(members_[member].tokens);
}

void Batch::require_member(std::int64_t member) const {
  if (member < 0 || member >= members())
    fail(ErrorKind::index, "a batch of {} has no member {}", members(), member);
}

void Batch::require_room(std::int64_t member, std::int64_t count) const {
  if (count < 1 || count > capacity_ - size(member)) {
    fail(ErrorKind::argument, "a sequence with {} of its {} tokens cannot take {} more",
         size(member), capacity_, count);
  }
}

Tensors Batch::caches_of(std::int64_t member) const {
  if (members() == 1) return caches_;
  Tensors views;
  for (const Tensor& cache : caches_) views.push_back(cache.narrow(1, member, 1));
  return views;
}

void Batch::prepare(std::int64_t member, std::int64_t length) {
  const auto doubled = static_cast<std::int64_t>(std::bit_ceil(static_cast<std::uint64_t>(length)));
  const std::int64_t room = std::min(std::max(doubled, least_cache_room), capacity_);
  // Layers grow in order, so the last tells whether all have.
  if (!caches_.back().defined() || caches_.back().size(3) < length) grow(room);
  Member& text = members_[member];
  text.tokens.reserve(room);  // So that nothing can fail once the tokens have been read.

  const transformer::RopeSettings& rope = decoder_.parts_->network->s.rope;
  const bool is_long = !rope.long_divisors.empty() && length > rope.original_length;
  if (text.is_long == is_long) return;
  text.is_long.reset();
  if (!text.tokens.empty())
    decoder_.parts_->plans.read(text.tokens, 0, length, caches_of(member), /*wants_all=*/false);
  text.is_long = is_long;
}

void Batch::grow(std::int64_t room) {
  const transformer::Network& network = *decoder_.parts_->network;
  const Shape shape = {2, members(), network.s.shared_heads, room, network.s.head_features};
  const TensorOptions options = {network.cache_dtype(), network.device()};
  std::int64_t used = 0;
  for (const Member& each : members_) used = std::max(used, std::ssize(each.tokens));
  for (Tensor& cache : caches_) {
    if (cache.defined() && cache.size(3) >= room) continue;
    const Tensor larger = empty(shape, options);
    if (used > 0) larger.narrow(3, 0, used).copy_(cache.narrow(3, 0, used));
    const bool had_one = cache.defined();
    cache = larger;
    // Nothing will ask for the old block's size again.
    if (had_one) memory::trim(network.device());
  }
}

}  // namespace weft::models
