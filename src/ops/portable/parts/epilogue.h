// An elementwise function in the store of a product's kernel.

#pragma once

#include <functional>
#include <map>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include <weft/tile/kernel.h>

#include "tile/ir.h"

namespace weft::portable {

/// What a block stores for finished sums at these coordinates of the result.
using Finish = std::function<tile::Value(const tile::Value& sums, const tile::Values& coordinates)>;

/// The kernel for one kind of product, with an epilogue or without.
class ProductKernel {
 public:
  /// `block` gets an empty `Finish` where there is no epilogue.
  template <class... Types>
  ProductKernel(std::string name, void (*block)(const Finish&, Types...))
      : name_(std::move(name)),
        parameters_{tile::detail::ParameterOf<std::decay_t<Types>>::value...},
        body_([block](const Finish& finish, const tile::Bindings& bindings) {
          const auto typed = [&](Types... each) { block(finish, each...); };
          tile::detail::Signature<decltype(&decltype(typed)::operator())>::call(typed, bindings);
        }),
        plain_(name_, parameters_, std::bind_front(body_, Finish())) {}

  const tile::Kernel& plain() const { return plain_; }

 private:
  friend class Epilogue;

  std::string name_;
  std::vector<tile::Parameter> parameters_;
  std::function<void(const Finish&, const tile::Bindings&)> body_;
  tile::Kernel plain_;
};

/// A function whose first parameter is the product's result.
class Epilogue {
 public:
  /// It must outlive this object. Each of the other parameters is a tensor or a number.
  Epilogue(const tile::Function& function, std::vector<bool> is_tensor)
      : function_(function), is_tensor_(std::move(is_tensor)) {}

  /// It takes the function's other arguments, and then those of the plain kernel.
  const tile::Kernel& kernel_for(const ProductKernel& product) const;

 private:
  const tile::Function& function_;
  std::vector<bool> is_tensor_;
  mutable std::mutex mutex_;
  mutable std::map<const ProductKernel*, tile::Kernel> kernels_;
};

/// An epilogue for one call. A product may leave it undone.
struct EpilogueCall {
  /// Gives the tensors the view that the result has been given. They have the result's shape.
  /// Where a view is undefined, the epilogue is left undone.
  void view_as_result(const std::function<Tensor(const Tensor&)>& view);

  const Epilogue* epilogue = nullptr;
  tile::Arguments arguments = {};
  bool is_done = false;
};

}  // namespace weft::portable
