#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace weft::gpu {

/// A function of a vendor's library. It is null if it is optional and absent.
template <class Signature>
struct Call;

template <class Result, class... Parameters>
struct Call<Result(Parameters...)> {
  explicit operator bool() const { return address != nullptr; }
  Result operator()(Parameters... arguments) const { return address(arguments...); }

  Result (*address)(Parameters...);
  const char* name;
};

/// Becomes a `Call` of any signature.
struct Export {
  template <class Signature>
  operator Call<Signature>() const {
    return {reinterpret_cast<Signature*>(address), name};
  }

  void* address;
  const char* name;
};

/// A shared library, which stays loaded for the rest of the process.
class Library {
 public:
  /// Loads the file that the environment's `variable` names, or without one the first of `names`
  /// that loads. Otherwise it throws, and calls the library by its `role`.
  Library(std::string_view role, const char* variable, const std::vector<std::string>& names);

  /// Throws if it is absent.
  Export require(const char* name) const;
  Export find(const char* name) const;

 private:
  void* handle_ = nullptr;
  std::string path_;
};

/// Each of `names` by itself, and then in `subfolder` of where a vendor's toolkit is installed: the
/// folder that the environment's `variable` names, or else `folder`.
std::vector<std::string> also_in_toolkit(const std::vector<std::string>& names,
                                         const char* variable, std::string_view folder,
                                         std::string_view subfolder);

}  // namespace weft::gpu
