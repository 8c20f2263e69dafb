#include <weft/grad_mode.h>
#include <weft/ops/creation.h>
#include <weft/ops/rearrange.h>

#include "collectives.h"

namespace weft::distributed {
namespace {

void take_from_first_rank(const StateDict& tensors) {
  const NoGrad no_grad;
  for (const auto& entry : tensors) entry.second.copy_(broadcast(entry.second));
}

/// Parameters of one dtype and device, whose gradients travel as one vector.
struct Bucket {
  bool takes(const Tensor& parameter, std::int64_t most_bytes) const {
    return parameter.dtype() == parameters[0].dtype() &&
           parameter.device() == parameters[0].device() &&
           (elements + parameter.numel()) * size_of(parameter.dtype()) <= most_bytes;
  }

  void average(Gradients& gradients) const {
    Tensors parts;
    for (const Tensor& parameter : parameters) parts.push_back(gradients[parameter].flatten());
    const std::string subject =
        "the gradients #" + std::to_string(std::hash<std::string>()(names)) + " as ";
    const Tensor mean = all_reduce(cat(parts), ReduceOp::mean, subject);
    std::int64_t start = 0;
    for (const Tensor& parameter : parameters) {
      gradients.set(parameter, mean.narrow(0, start, parameter.numel()).view(parameter.shape()));
      start += parameter.numel();
    }
  }

  Tensors parameters;
  std::string names;
  std::int64_t elements = 0;
};

}  // namespace

DataParallel::DataParallel(const nn::Module& model, const DataParallelOptions& options)
    : model_(model), options_(options) {
  if (options.bucket_bytes < 1) {
    throw Error(ErrorKind::argument, "DataParallel: expected a positive bucket_bytes, got " +
                                         std::to_string(options.bucket_bytes));
  }
  if (size() > 1) take_from_first_rank(model.named_parameters());
  broadcast_buffers();
}

void DataParallel::broadcast_buffers() const {
  if (size() > 1) take_from_first_rank(model_.named_buffers());
}

Gradients DataParallel::average(Gradients gradients) const {
  if (size() == 1) return gradients;
  std::vector<Bucket> buckets;
  for (const auto& [name, parameter] : model_.named_parameters()) {
    if (!gradients.contains(parameter)) continue;
    if (buckets.empty() || !buckets.back().takes(parameter, options_.bucket_bytes))
      buckets.emplace_back();
    buckets.back().parameters.push_back(parameter);
    buckets.back().names += name + ' ';
    buckets.back().elements += parameter.numel();
  }
  // A rank with fewer buckets must not take another's last for the first of its next step.
  if (buckets.empty()) all_reduce(zeros({}), ReduceOp::sum, "no gradients as ");
  if (!buckets.empty()) buckets.front().names += std::to_string(buckets.size());
  for (const Bucket& bucket : buckets) bucket.average(gradients);
  return gradients;
}

}  // namespace weft::distributed
