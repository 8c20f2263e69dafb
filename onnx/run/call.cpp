#include "run/call.h"

#include <weft/compile.h>

#include "errors.h"

namespace weft::onnx {

Tensor on_device(const Value& value, Device device) {
  if (value.tensor.defined()) return value.tensor;
  if (device.is_cpu()) return value.host;
  const Untraced untraced;
  return value.host.to(device);
}

Tensor on_host(const Value& value) {
  return value.host.defined() ? value.host : value.tensor.detach().to(Device());
}

Tensor Call::constant(const std::vector<std::int64_t>& values) const {
  const Untraced untraced;
  return tensor(values, with(DType::i64));
}

Tensor Call::constant(const std::vector<double>& values, DType dtype) const {
  const Untraced untraced;
  return tensor(values, with(dtype));
}

const Value& Call::value(std::size_t position) const {
  if (position >= node_.inputs.size() || node_.inputs[position] == no_value)
    fail(ErrorKind::format, "its input {} is missing", position);
  return values_[node_.inputs[position]];
}

const Value& Call::tensor_value(std::size_t position) const {
  const Value& found = value(position);
  if (!found.is_tensor()) {
    fail(ErrorKind::dtype, "its input {} must be a tensor, got {}", position,
         found.sequence ? "a sequence" : "an empty optional");
  }
  return found;
}

Tensors Call::tensors(std::size_t first) const {
  Tensors list;
  for (std::size_t i = first; i < size(); ++i) list.push_back((*this)[i]);
  return list;
}

const Spec& Call::spec(std::size_t position) const {
  const Value& found = tensor_value(position);
  return (found.tensor.defined() ? found.tensor : found.host).spec();
}

const std::vector<Tensor>& Call::sequence(std::size_t position) const {
  const Value& found = value(position);
  if (!found.sequence) fail(ErrorKind::dtype, "its input {} must be a sequence", position);
  return *found.sequence;
}

std::optional<Scalar> Call::known_number(std::size_t position, int rank) const {
  const Tensor& known = tensor_value(position).host;
  if (!known.defined() || known.numel() != 1 || known.dim() > rank) return {};
  const Untraced untraced;
  if (known.dtype() == DType::boolean) return known.item<bool>();
  if (known.dtype() == DType::u64) return known.item<std::uint64_t>();
  return is_integer(known.dtype()) ? Scalar(known.item<std::int64_t>()) : known.item<double>();
}

Shape Call::integers(std::size_t position) const {
  const Tensor values = host(position);
  if (!is_integer(values.dtype()))
    fail(ErrorKind::dtype, "its input {} must hold integers, got {}", position, values.spec());
  const Untraced untraced;
  return values.to_vector<std::int64_t>();
}

std::vector<double> Call::numbers(std::size_t position) const {
  const Tensor values = host(position);
  const Untraced untraced;
  return values.to_vector<double>();
}

std::int64_t Call::integer(std::size_t position) const {
  const Tensor values = host(position);
  const Untraced untraced;
  return values.item<std::int64_t>();
}

double Call::number(std::size_t position) const {
  const Tensor values = host(position);
  const Untraced untraced;
  return values.item<double>();
}

int checked_axis(std::int64_t axis, int rank) {
  if (axis < -rank || axis >= rank)
    fail(ErrorKind::shape, "axis {} is out of range for {} axes", axis, rank);
  return static_cast<int>(axis < 0 ? axis + rank : axis);
}

}  // namespace weft::onnx
