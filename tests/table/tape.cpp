#include "table/tape.h"

namespace weft::test {

void Tape::record(std::shared_ptr<const Op> op, const Tensors& in, const Tensors& out) {
  entries_.push_back({std::move(op), in, out});
}

Tensor Tape::stand_in(const Tensor& real) {
  const auto storage = std::make_shared<Storage>();
  storage->bytes = impl_of(real).storage->bytes;
  real_storage_[storage] = impl_of(real).storage;
  return tensor_on(storage, real.spec());
}

void Tape::play() {
  for (const Entry& entry : entries_) {
    Tensors in;
    for (const Tensor& input : entry.in) in.push_back(played(input));
    // Nothing is tracked or recorded here, so the op is never copied.
    const Tensors out = detail::apply(*entry.op, nullptr, in);
    for (std::size_t i = 0; i < out.size(); ++i) {
      real_storage_[impl_of(entry.out[i]).storage] = impl_of(out[i]).storage;
    }
  }
}

Tensor Tape::played(const Tensor& recorded) const {
  if (!recorded.defined()) return {};
  const std::shared_ptr<Storage>& storage = impl_of(recorded).storage;
  return tensor_on(has_data(recorded) ? storage : real_storage_.at(storage), recorded.spec());
}

testing::AssertionResult Tape::is_printable() const {
  for (const Entry& entry : entries_) {
    const std::string text = to_string(*entry.op);
    bool is_complete = !entry.op->name().empty() && text.starts_with(entry.op->name());
    for (const OpParameter& parameter : entry.op->parameters()) {
      is_complete =
          is_complete && text.find(std::string(parameter.name) + "=") != std::string::npos;
    }
    if (!is_complete) return testing::AssertionFailure() << "an op prints as " << text;
  }
  return testing::AssertionSuccess();
}

}  // namespace weft::test
