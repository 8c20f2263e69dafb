#pragma once

#pragma GCC visibility push(default)

namespace weft {

/// Whether this thread records ops for `backward`.
bool is_grad_enabled();

/// Switches recording on or off for this thread while it lives.
class GradMode {
 public:
  explicit GradMode(bool enabled);
  GradMode(const GradMode&) = delete;
  GradMode& operator=(const GradMode&) = delete;
  ~GradMode();

 private:
  bool outer_;
};

/// Switches recording off for this thread while it lives: `NoGrad no_grad;`
class NoGrad : GradMode {
 public:
  NoGrad() : GradMode(false) {}
};

}  // namespace weft

#pragma GCC visibility pop
