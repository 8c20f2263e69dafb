#pragma once

#include <memory>

#include "gpu/drivers/cuda/api.h"

namespace weft::gpu::cuda {

/// A device's primary context, which all code in the process shares. In HIP it is just the device.
class PrimaryContext {
 public:
  PrimaryContext(const Api& api, int device);
  PrimaryContext(const PrimaryContext&) = delete;
  PrimaryContext& operator=(const PrimaryContext&) = delete;
  ~PrimaryContext();

  const Api& api() const { return api_; }
  /// Null in HIP.
  Handle handle() const { return handle_; }

  /// Makes the context current on this thread, and restores the previous one at the end.
  class Scope {
   public:
    explicit Scope(const PrimaryContext& context);
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope();

   private:
    const Api& api_;
    int previous_device_ = 0;
  };

  /// Calls a function in the context, and gives its result.
  template <class Signature, class... Arguments>
  Result attempt(const Call<Signature>& function, Arguments... arguments) const {
    const Scope scope(*this);
    return function(arguments...);
  }

  /// The same, but a failure is thrown.
  template <class Signature, class... Arguments>
  void call(const Call<Signature>& function, Arguments... arguments) const {
    api_.check(attempt(function, arguments...), function.name);
  }

  /// Frees or destroys an object. That fails only on a lost device, which the next call reports.
  template <class T>
  void dispose(const Call<Result(T)>& function, T object) const noexcept {
    try {
      attempt(function, object);
    } catch (const std::exception&) {
      return;
    }
  }

  struct Disposal {
    void operator()(Handle object) const { context->dispose(*function, object); }

    const PrimaryContext* context = nullptr;
    const Call<Result(Handle)>* function = nullptr;
  };
  using Object = std::unique_ptr<void, Disposal>;

  /// Calls a function that returns a new object through its first parameter, and owns that object.
  template <class Signature, class... Arguments>
  Object create(const Call<Signature>& function, const Call<Result(Handle)>& destroy,
                Arguments... arguments) const {
    Handle object = nullptr;
    call(function, &object, arguments...);
    return {object, {this, &destroy}};
  }

 private:
  const Api& api_;
  int device_;
  Handle handle_ = nullptr;
};

}  // namespace weft::gpu::cuda
