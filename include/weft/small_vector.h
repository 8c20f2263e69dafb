#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <new>
#include <utility>

#pragma GCC visibility push(default)

namespace weft {

namespace detail {

[[noreturn]] void fail_too_long(std::size_t count);

}  // namespace detail

/// A vector whose first `Inline` elements need no allocation. It holds at most 2^26.
template <class T, std::size_t Inline>
class SmallVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() noexcept {}  // NOLINT(modernize-use-equals-default): that would zero the room
  SmallVector(std::initializer_list<T> items) { append(items); }
  explicit SmallVector(std::size_t count, const T& value = T()) { resize(count, value); }

  /// Copies a vector, an array or a span.
  template <class Range>
    requires requires(const Range& range) {
      { *range.data() } -> std::convertible_to<T>;
      range.size();
    }
  SmallVector(const Range& items) {
    append(items);
  }

  SmallVector(const SmallVector& other) { append(other); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) {
      clear();
      append(other);
    }
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this != &other) {
      release();
      take(other);
    }
    return *this;
  }
  ~SmallVector() {
    for (T& item : *this) item.~T();
    if (data_ != room()) ::operator delete(data_);
  }

  std::size_t size() const noexcept { return size_; }
  bool empty() const noexcept { return size_ == 0; }
  T* data() noexcept { return data_; }
  const T* data() const noexcept { return data_; }
  T* begin() noexcept { return data_; }
  T* end() noexcept { return data_ + size_; }
  const T* begin() const noexcept { return data_; }
  const T* end() const noexcept { return data_ + size_; }
  T& operator[](std::size_t i) noexcept { return data_[i]; }
  const T& operator[](std::size_t i) const noexcept { return data_[i]; }
  T& front() noexcept { return data_[0]; }
  const T& front() const noexcept { return data_[0]; }
  T& back() noexcept { return data_[size_ - 1]; }
  const T& back() const noexcept { return data_[size_ - 1]; }

  void reserve(std::size_t count) {
    if (count > capacity_) [[unlikely]] {
      grow(count);
    }
  }
  template <class... Arguments>
  T& emplace_back(Arguments&&... arguments) {
    if (size_ == capacity_) [[unlikely]] {
      // The arguments may refer to an element, which growing would move.
      return grow_with(T(std::forward<Arguments>(arguments)...));
    }
    T* made = ::new (static_cast<void*>(end())) T(std::forward<Arguments>(arguments)...);
    ++size_;
    return *made;
  }
  void push_back(const T& value) { emplace_back(value); }
  void push_back(T&& value) { emplace_back(std::move(value)); }
  void pop_back() noexcept { data_[--size_].~T(); }
  void clear() noexcept {
    for (T& item : *this) item.~T();
    size_ = 0;
  }
  void resize(std::size_t count, T value = T()) {  // NOLINT(*-value-param): it may be an item
    reserve(count);
    while (size_ > count) pop_back();
    for (; size_ < count; ++size_) ::new (static_cast<void*>(end())) T(value);
  }
  /// Adds the items of another container at the end.
  template <class Range>
  void append(const Range& items) {
    reserve(size_ + items.size());
    for (const auto& item : items) {
      ::new (static_cast<void*>(end())) T(item);
      ++size_;
    }
  }
  T* insert(const T* position, T value) {
    const auto at = static_cast<std::size_t>(position - data_);
    push_back(std::move(value));
    for (std::size_t i = size_ - 1; i > at; --i) std::swap(data_[i], data_[i - 1]);
    return data_ + at;
  }
  T* erase(const T* position) {
    const auto at = static_cast<std::size_t>(position - data_);
    for (std::size_t i = at; i + 1 < size_; ++i) data_[i] = std::move(data_[i + 1]);
    pop_back();
    return data_ + at;
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b)
    requires std::equality_comparable<T>
  {
    if (a.size_ != b.size_) return false;
    for (std::size_t i = 0; i < a.size_; ++i) {
      if (!(a[i] == b[i])) return false;
    }
    return true;
  }

 private:
  static constexpr std::size_t max_size = std::size_t{1} << 26;

  T* room() noexcept { return reinterpret_cast<T*>(room_); }

  [[gnu::noinline]] void grow(std::size_t count) {
    if (count > max_size) detail::fail_too_long(count);
    const std::uint32_t size = size_;
    const auto capacity = static_cast<std::uint32_t>(count > size + size ? count : size + size);
    T* larger = static_cast<T*>(::operator new(capacity * sizeof(T)));  // NOLINT(*-sizeof-*)
    for (std::size_t i = 0; i < size; ++i) {
      ::new (static_cast<void*>(larger + i)) T(std::move(data_[i]));
    }
    release();
    data_ = larger;
    size_ = size;
    capacity_ = capacity;
  }

  [[gnu::noinline]] T& grow_with(T&& value) {
    grow(size() + 1);
    ::new (static_cast<void*>(end())) T(std::move(value));
    return data_[size_++];
  }

  void release() noexcept {
    clear();
    if (data_ != room()) ::operator delete(data_);
    data_ = room();
    capacity_ = Inline;
  }

  void take(SmallVector& other) noexcept {
    if (other.data_ != other.room()) {
      data_ = std::exchange(other.data_, other.room());
      capacity_ = std::exchange(other.capacity_, Inline);
      size_ = std::exchange(other.size_, 0);
      return;
    }
    for (; size_ < other.size_; ++size_) {
      ::new (static_cast<void*>(end())) T(std::move(other.data_[size_]));
    }
    other.clear();
  }

  T* data_ = room();
  // Narrower than a shape's elements, so that the compiler can keep these in registers while it
  // copies.
  std::uint32_t size_ = 0;
  std::uint32_t capacity_ = Inline;
  alignas(T) std::byte room_[Inline * sizeof(T)];  // NOLINT(*-sizeof-*)
};

}  // namespace weft

#pragma GCC visibility pop
