#pragma once

#include <array>

#include <weft/optim/optimizer.h>

#pragma GCC visibility push(default)

// Each follows PyTorch's formulas and defaults. `add_group` gives more parameters options of their
// own; those that it leaves out are the defaults, and not the first group's.

namespace weft::optim {

struct SGDOptions {
  double lr = 1e-3;
  double momentum = 0;
  double dampening = 0;
  double weight_decay = 0;
  bool nesterov = false;
};

/// Stochastic gradient descent.
class SGD : public Optimizer {
 public:
  explicit SGD(const Tensors& parameters, const SGDOptions& options = {});
  void add_group(const Tensors& parameters, const SGDOptions& options) const;
};

struct AdamOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 0;
  bool amsgrad = false;
};

/// Adam. Weight decay is added to the gradient.
class Adam : public Optimizer {
 public:
  explicit Adam(const Tensors& parameters, const AdamOptions& options = {});
  void add_group(const Tensors& parameters, const AdamOptions& options) const;
};

struct AdamWOptions {
  double lr = 1e-3;
  std::array<double, 2> betas = {0.9, 0.999};
  double eps = 1e-8;
  double weight_decay = 1e-2;
  bool amsgrad = false;
};

/// Adam with weight decay that shrinks the parameter directly.
class AdamW : public Optimizer {
 public:
  explicit AdamW(const Tensors& parameters, const AdamWOptions& options = {});
  void add_group(const Tensors& parameters, const AdamWOptions& options) const;
};

struct RMSpropOptions {
  double lr = 1e-2;
  double alpha = 0.99;
  double eps = 1e-8;
  double weight_decay = 0;
  double momentum = 0;
  bool centered = false;  ///< Divides by the gradient's deviation, and not its root mean square.
};

/// Divides the gradient by a running root mean square.
class RMSprop : public Optimizer {
 public:
  explicit RMSprop(const Tensors& parameters, const RMSpropOptions& options = {});
  void add_group(const Tensors& parameters, const RMSpropOptions& options) const;
};

}  // namespace weft::optim

#pragma GCC visibility pop
