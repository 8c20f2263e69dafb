// Reads tokens into KV caches, through compiled plans.

#pragma once

#include <memory>
#include <span>

#include <weft/compile.h>

#include "networks/transformer/network.h"

namespace weft::models::transformer {

/// The caches are inputs of the plans. So one plan serves all caches of one shape, and can be
/// cancelled after it has written to them. Threads may share it.
class Plans {
 public:
  explicit Plans(std::shared_ptr<const Network> network);

  /// One token for each text. The logits are [texts, vocabulary].
  Tensor step(std::span<const std::int64_t> ids, std::span<const std::int64_t> positions,
              const Tensors& caches) const;

  /// The tokens of one text from `position` on, which will then have `text_length` tokens. The
  /// logits are [tokens, vocabulary] with `wants_all`, and otherwise [1, vocabulary].
  Tensor read(std::span<const std::int64_t> ids, std::int64_t position, std::int64_t text_length,
              const Tensors& caches, bool wants_all) const;

  PlanCache for_steps() const { return step_.cache(); }
  void clear() const;

 private:
  enum class Logits : std::uint8_t { none, last, all };

  Compiled<Tensors> compile_for(Logits wanted, const PlanCache& cache) const;
  Compiled<Tensors> for_chunks(std::int64_t length, Logits wanted) const;

  std::shared_ptr<const Network> network_;
  // Prompts have a cache of their own, so that they cannot evict the plan for single tokens.
  Compiled<Tensors> step_;
  Compiled<Tensors> last_of_few_;
  Compiled<Tensors> all_of_few_;
};

}  // namespace weft::models::transformer
