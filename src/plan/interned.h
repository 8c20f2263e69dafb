#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "core/fork.h"

namespace weft::plan {

/// Objects by their signatures, so that all plans which need equal ones share one. It keeps none
/// alive.
template <class T>
class Interned {
 public:
  /// The live object under `key`, if it `is_usable`, and otherwise what `make` gives.
  template <class Make, class IsUsable = bool (*)(const T&)>
  std::shared_ptr<T> find_or_add(
      std::string key, const Make& make,
      const IsUsable& is_usable = [](const T&) { return true; }) {
    std::shared_ptr<T> known;  // It is released outside the lock.
    const std::lock_guard lock(mutex_);
    if (entries_.size() > 2 * size_after_sweep_) {
      std::erase_if(entries_, [](const auto& entry) { return entry.second.expired(); });
      size_after_sweep_ = entries_.size();
    }
    std::weak_ptr<T>& entry = entries_[std::move(key)];
    known = entry.lock();
    if (known && is_usable(*known)) return known;
    std::shared_ptr<T> made = make();
    entry = made;
    return made;
  }

 private:
  Mutex mutex_;
  std::unordered_map<std::string, std::weak_ptr<T>> entries_;
  std::size_t size_after_sweep_ = 0;
};

}  // namespace weft::plan
