// The limits of one rendering. A template comes with a model from anywhere, so all that it does is
// counted: allocations through `Counted`, other work through `spend`, recursion through `Nesting`.

#pragma once

#include <fmt/core.h>

#include <cstddef>
#include <list>
#include <memory>
#include <vector>

namespace weft::models::jinja {

[[noreturn]] void refuse_with(fmt::string_view format, fmt::format_args args);

/// Throws an argument error. The lexer, the parser or the evaluator adds the template's line.
template <class... Args>
[[noreturn]] void refuse(fmt::format_string<const Args&...> format, const Args&... args) {
  refuse_with(format, fmt::make_format_args(args...));
}

// These charge the thread's budget. While a template is parsed there is none, and they are free.
void spend(std::size_t steps);
void spend_on_bytes(std::size_t bytes);
void* allocate_counted(std::size_t bytes);
void free_counted(void* memory, std::size_t bytes) noexcept;

template <class T>
struct Counted {
  using value_type = T;

  Counted() = default;
  template <class U>
  Counted(const Counted<U>&) {}

  T* allocate(std::size_t count) { return static_cast<T*>(allocate_counted(count * sizeof(T))); }
  void deallocate(T* memory, std::size_t count) { free_counted(memory, count * sizeof(T)); }
  bool operator==(const Counted&) const = default;
};

template <class T>
using CountedVector = std::vector<T, Counted<T>>;

/// What a `Value` points to.
class Object {
 public:
  virtual ~Object() = default;

  static void* operator new(std::size_t bytes) { return allocate_counted(bytes); }
  static void operator delete(void* memory, std::size_t bytes) { free_counted(memory, bytes); }
};

/// It is the thread's budget while it exists, and must outlive the values made in that time.
class Budget {
 public:
  Budget(std::size_t max_steps, std::size_t max_bytes);
  Budget(const Budget&) = delete;
  Budget& operator=(const Budget&) = delete;
  ~Budget();

  /// Shares an object that may become part of a cycle or of a long chain, as a namespace can. Such
  /// objects are destroyed one by one, without recursion, and at the latest with the budget.
  static std::shared_ptr<Object> adopt(std::unique_ptr<Object> object);

 private:
  using Objects = std::list<std::unique_ptr<Object>>;

  friend class Nesting;
  friend void spend(std::size_t steps);
  friend void* allocate_counted(std::size_t bytes);
  friend void free_counted(void* memory, std::size_t bytes) noexcept;

  void release(Objects::iterator place) noexcept;

  const std::size_t max_steps_;
  const std::size_t max_bytes_;
  std::size_t steps_ = 0;
  std::size_t bytes_ = 0;
  int nesting_ = 0;
  Objects live_;
  Objects released_;
  bool is_releasing_ = false;
  bool is_ending_ = false;
};

/// Guards a generator's work, which is the only recursion in C++ that the depth of a value does not
/// bound.
class Nesting {
 public:
  Nesting();
  Nesting(const Nesting&) = delete;
  Nesting& operator=(const Nesting&) = delete;
  ~Nesting();
};

}  // namespace weft::models::jinja
