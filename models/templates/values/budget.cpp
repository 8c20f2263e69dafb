#include "templates/values/budget.h"

#include <weft/error.h>

namespace weft::models::jinja {
namespace {

/// Copying or searching so many bytes takes about as long as one instruction of a template.
constexpr std::size_t bytes_per_step = 64;
constexpr int max_nested_generators = 32;

thread_local Budget* thread_budget = nullptr;

}  // namespace

void refuse_with(fmt::string_view format, fmt::format_args args) {
  throw Error(ErrorKind::argument, fmt::vformat(format, args));
}

void spend(std::size_t steps) {
  Budget* const budget = thread_budget;
  if (budget == nullptr) return;
  if (steps > budget->max_steps_ - budget->steps_)
    refuse("rendering takes more than the limit of {} steps", budget->max_steps_);
  budget->steps_ += steps;
}

void spend_on_bytes(std::size_t bytes) { spend(1 + bytes / bytes_per_step); }

void* allocate_counted(std::size_t bytes) {
  Budget* const budget = thread_budget;
  if (budget == nullptr) return ::operator new(bytes);
  if (bytes > budget->max_bytes_ - budget->bytes_)
    refuse("rendering takes more than the limit of {} bytes of memory", budget->max_bytes_);
  spend_on_bytes(bytes);
  void* const memory = ::operator new(bytes);
  budget->bytes_ += bytes;
  return memory;
}

void free_counted(void* memory, std::size_t bytes) noexcept {
  if (thread_budget != nullptr) thread_budget->bytes_ -= bytes;
  ::operator delete(memory);
}

Budget::Budget(std::size_t max_steps, std::size_t max_bytes)
    : max_steps_(max_steps), max_bytes_(max_bytes) {
  thread_budget = this;
}

Budget::~Budget() {
  is_ending_ = true;
  live_.clear();
  thread_budget = nullptr;
}

std::shared_ptr<Object> Budget::adopt(std::unique_ptr<Object> object) {
  Budget* const budget = thread_budget;
  const auto place = budget->live_.insert(budget->live_.end(), std::move(object));
  return {place->get(), [budget, place](Object*) { budget->release(place); }, Counted<Object>()};
}

void Budget::release(Objects::iterator place) noexcept {
  if (is_ending_) return;
  released_.splice(released_.end(), live_, place);
  if (is_releasing_) return;
  is_releasing_ = true;
  // Destroying one object may add others to the end of the list.
  for (; !released_.empty(); released_.pop_front()) released_.front().reset();
  is_releasing_ = false;
}

Nesting::Nesting() {
  if (thread_budget->nesting_ == max_nested_generators)
    refuse("more than {} generators draw from one another", max_nested_generators);
  ++thread_budget->nesting_;
}

Nesting::~Nesting() { --thread_budget->nesting_; }

}  // namespace weft::models::jinja
