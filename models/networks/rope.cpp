#include "networks/rope.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <vector>

#include <weft/ops/creation.h>
#include <weft/ops/elementwise.h>

#include "networks/loading.h"

namespace weft::models {
namespace {

constexpr double turn = 2 * std::numbers::pi;

/// Every scaling slows each pair down by the factor, in some share from 0 to 1.
using Share = std::function<double(double pair, double frequency)>;

/// Pairs that turn few times within the original length are slowed, and fast ones are not.
Share llama3_share(const Json& scaling, double original_length) {
  const double low = scaling["low_freq_factor"].positive();
  const double high = scaling["high_freq_factor"].positive();
  if (high < low) scaling["high_freq_factor"].refuse("which is below low_freq_factor");
  return [=](double, double frequency) {
    const double turns = original_length * frequency / turn;
    return turns <= low ? 1 : turns >= high ? 0 : (high - turns) / (high - low);
  };
}

/// The same, with a ramp that is straight in the pair's number.
Share yarn_share(const Json& scaling, double original_length, double base, double features) {
  const auto pair_that_turns = [&](double turns) {
    return features * std::log(original_length / (turns * turn)) / (2 * std::log(base));
  };
  const bool rounds = scaling["truncate"].flag(true);
  const double fast = pair_that_turns(scaling["beta_fast"].positive(32));
  const double slow = pair_that_turns(scaling["beta_slow"].positive(1));
  const double first = std::max(rounds ? std::floor(fast) : fast, 0.0);
  const double last = std::min(rounds ? std::ceil(slow) : slow, features - 1);
  return [=](double pair, double) {
    return std::clamp((pair - first) / (last == first ? 1e-3 : last - first), 0.0, 1.0);
  };
}

/// The factor on both queries and keys.
double yarn_gain(const Json& scaling, double factor) {
  const auto gain = [&](double strength) {
    return factor <= 1 ? 1 : 0.1 * strength * std::log(factor) + 1;
  };
  const bool is_ratio = !scaling["mscale"].is_off() && !scaling["mscale_all_dim"].is_off();
  return scaling["attention_factor"].positive(
      is_ratio ? gain(scaling["mscale"].number()) / gain(scaling["mscale_all_dim"].number())
               : gain(1));
}

}  // namespace

Rope::Rope(const Json& config, std::int64_t head_features, std::int64_t trained_length)
    : context(trained_length), trained_length_(static_cast<double>(trained_length)) {
  const Json scaling = config[config["rope_scaling"].is_off() ? "rope_parameters" : "rope_scaling"];
  const Json part = scaling["partial_rotary_factor"].or_else(config["partial_rotary_factor"]);
  if (part.number(1) != 1) part.refuse_as_unsupported();
  scaling.require_off({"mrope_section", "full_attention", "sliding_attention"});
  const double base = scaling["rope_theta"].or_else(config["rope_theta"]).positive(10000);
  const auto features = static_cast<double>(head_features);
  const double original_length = config["original_max_position_embeddings"]
                                     .or_else(scaling["original_max_position_embeddings"])
                                     .positive(trained_length);

  const Json type = scaling["rope_type"].or_else(scaling["type"]);
  const std::string name = type.text("default");
  Share share = [](double, double) { return 0.0; };
  double stretched_length = original_length;
  if (name == "linear") {
    factor_ = scaling["factor"].positive();
    share = [](double, double) { return 1.0; };
  } else if (name == "llama3") {
    factor_ = scaling["factor"].positive();
    share = llama3_share(scaling, original_length);
    // Llama 3's own configs give the longer context, which is not the factor times the original.
    if (original_length < trained_length_) stretched_length = 0;
  } else if (name == "yarn") {
    factor_ = scaling["factor"].positive(trained_length_ / original_length);
    share = yarn_share(scaling, original_length, base, features);
    score_scale = std::pow(yarn_gain(scaling, factor_), 2);
  } else if (name == "dynamic") {
    factor_ = scaling["factor"].positive();
    stretched_length = trained_length_;
    dynamic_powers_ = arange(head_features / 2).to(DType::f32) * (-2 / std::max(features - 2, 1.0));
  } else if (name == "default") {
    stretched_length = 0;
  } else {
    type.refuse_as_unsupported();
  }
  context = std::max(
      context, static_cast<std::int64_t>(std::min<double>(stretched_length * factor_, max_rows)));

  std::vector<float> each;
  for (double pair = 0; 2 * pair < features; ++pair) {
    const double frequency = std::pow(base, -2 * pair / features);
    each.push_back(
        static_cast<float>(std::lerp(frequency, frequency / factor_, share(pair, frequency))));
  }
  frequencies_ = tensor(each);
}

Tensor Rope::frequencies(const Tensor& text_length) const {
  const Device device = text_length.device();
  if (!dynamic_powers_.defined()) return frequencies_.to(device);
  // Past the trained length, the base grows with the text. As in transformers, keys that are in the
  // cache already keep their angles.
  const Tensor excess = maximum(text_length.to(DType::f32) - trained_length_, 0);
  return frequencies_.to(device) *
         pow(1 + excess * (factor_ / trained_length_), dynamic_powers_.to(device));
}

}  // namespace weft::models
