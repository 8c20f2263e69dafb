#pragma once

#include <functional>
#include <unordered_set>
#include <vector>

#include "dispatch/recorder.h"
#include "plan/graph.h"

namespace weft::plan {

using Function = std::function<Tensors(const Tensors&)>;

/// What a trace took for granted.
class Assumptions {
 public:
  void add(std::function<bool()> condition) { conditions_.push_back(std::move(condition)); }
  /// That a captured tensor keeps its memory, and stays tracked or untracked.
  void add(const Tensor& captured);

  bool hold() const;
  /// Whether they can never hold again. Unlike `hold`, it may run beside any other thread.
  bool is_dead() const;
  bool overlaps_captured(const Tensor& tensor) const;

 private:
  struct Capture {
    Tensor tensor;
    std::shared_ptr<Storage> storage;
    std::uint32_t replacements;
    bool requires_grad;
    bool exposed;
  };

  std::vector<std::function<bool()>> conditions_;
  std::vector<Capture> captures_;
};

/// Turns the ops that it is sent into steps.
class Tracer final : public Recorder {
 public:
  /// Admits a tensor without data that no recorded op has made.
  void add_input(const Tensor& input);

  void record(std::shared_ptr<const Op> op, const Tensors& in, const Tensors& out) override;
  void depend_on(const std::function<bool()>& condition) override { assumptions_.add(condition); }
  void watch(const Tensor& tensor) override;
  void add_target(const Tensor& tensor) override { targets_.push_back(tensor); }

  /// The steps since the last time.
  std::vector<Step> take_steps() { return std::exchange(steps_, {}); }
  /// For a tensor that an op takes or the function returns.
  Tensor admit(const Tensor& tensor);

  const Assumptions& assumptions() const { return assumptions_; }
  /// The tracked tensors that were made outside the trace.
  const Tensors& tracked_captures() const { return tracked_captures_; }
  const Tensors& targets() const { return targets_; }
  bool has_watched(const Tensor& tensor) const { return watched_.contains(&impl_of(tensor)); }

 private:
  /// False if this handle is known already.
  bool meet(const Tensor& tensor);

  std::vector<Step> steps_;
  Assumptions assumptions_;
  Buffers own_;
  Tensors tracked_captures_;
  Tensors targets_;
  std::vector<Tensor> handles_;  // Kept, so that no other takes the address of one.
  std::unordered_set<const TensorImpl*> met_;
  std::unordered_set<const TensorImpl*> watched_;
};

}  // namespace weft::plan
