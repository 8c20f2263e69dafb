// Each curve is a closed form of the step. Those that chain also give the change from the step
// before.

#include <weft/optim/schedules.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "nn/arguments.h"

namespace weft::optim {
namespace {

using Curve = Schedule::Curve;
using Factor = std::function<double(std::int64_t)>;

double ratio(std::int64_t part, std::int64_t whole) {
  return static_cast<double>(part) / static_cast<double>(whole);
}

/// From `start` to `end` along half a cosine, as `progress` goes from 0 to 1.
double along_cosine(double start, double end, double progress) {
  return end + (start - end) * (1 + std::cos(std::numbers::pi * progress)) / 2;
}

/// The change of a rate that lies `before` of the way from `floor` to `initial`, and then `now`.
RateChange change_between(double before, double now, double floor, double initial) {
  // No factor leads up from the floor.
  if (before == 0) return {.offset = (initial - floor) * now};
  return {.factor = now / before, .offset = floor * (1 - now / before)};
}

/// `decays` gives how often the rate has been multiplied by `gamma`, up to and with a step.
Curve decaying(double gamma, std::function<std::int64_t(std::int64_t)> decays) {
  return [gamma, decays = std::move(decays)](std::int64_t step, double initial) {
    const auto so_far = static_cast<double>(decays(step));
    const auto before = static_cast<double>(step == 0 ? 0 : decays(step - 1));
    return Setting{.lr = initial * std::pow(gamma, so_far),
                   .change = RateChange{.factor = std::pow(gamma, so_far - before)}};
  };
}

Curve scaled_by(Factor factor) {
  if (!factor) return {};
  return [factor = std::move(factor)](std::int64_t step, double initial) {
    return Setting{initial * factor(step)};
  };
}

Curve stairs(const char* name, std::int64_t step_size, double gamma) {
  const OpScope scope(name);
  nn::at_least(1, step_size, "step_size");
  nn::not_negative(gamma, "gamma");
  return decaying(gamma, [=](std::int64_t step) { return step / step_size; });
}

Curve at_milestones(std::vector<std::int64_t> milestones, double gamma) {
  const OpScope scope("MultiStepLR");
  for (const std::int64_t milestone : milestones) nn::at_least(0, milestone, "each milestone");
  nn::not_negative(gamma, "gamma");
  std::sort(milestones.begin(), milestones.end());
  return decaying(gamma, [sorted = std::move(milestones)](std::int64_t step) {
    return std::upper_bound(sorted.begin(), sorted.end(), step) - sorted.begin();
  });
}

Curve line(const LinearLROptions& options) {
  const OpScope scope("LinearLR");
  const double start = nn::not_negative(options.start_factor, "start_factor");
  const double end = nn::not_negative(options.end_factor, "end_factor");
  const std::int64_t steps = nn::at_least(1, options.total_iters, "total_iters");
  const auto factor = [=](std::int64_t step) {
    return step < 0 ? 1 : std::lerp(start, end, std::min(ratio(step, steps), 1.0));
  };
  return [=](std::int64_t step, double initial) {
    return Setting{.lr = initial * factor(step),
                   .change = change_between(factor(step - 1), factor(step), 0, initial)};
  };
}

Curve cosine(std::int64_t t_max, const CosineAnnealingLROptions& options) {
  const OpScope scope("CosineAnnealingLR");
  const double lowest = nn::not_negative(options.eta_min, "eta_min");
  const std::int64_t warmup = nn::at_least(0, options.warmup_steps, "warmup_steps");
  if (nn::at_least(1, t_max, "t_max") <= warmup) {
    fail(ErrorKind::argument, "warmup_steps must be below t_max, got {} and {}", warmup, t_max);
  }
  return [=](std::int64_t step, double initial) {
    const auto progress = [&](std::int64_t at) { return ratio(at - warmup, t_max - warmup); };
    const double lr = step < warmup ? initial * ratio(step + 1, warmup + 1)
                                    : along_cosine(initial, lowest, progress(step));
    if (step <= warmup) {
      const double factor = ratio(step + 1, step == 0 ? warmup + 1 : step);
      return Setting{.lr = lr, .change = RateChange{.factor = factor}};
    }
    const double before = along_cosine(1, 0, progress(step - 1));
    const double now = along_cosine(1, 0, progress(step));
    return Setting{.lr = lr, .change = change_between(before, now, lowest, initial)};
  };
}

Setting one_cycle_at(const OneCycleLROptions& options, std::int64_t step, double initial) {
  const auto total = static_cast<double>(options.total_steps);
  const double now = std::min(static_cast<double>(step), total - 1);
  const double summit = options.pct_start * total - 1;
  const bool rising = now <= summit;
  double progress = 1;  // Of a rise that is over at step 0.
  if (!rising) {
    progress = (now - summit) / (total - 1 - summit);
  } else if (summit > 0) {
    progress = now / summit;
  }
  const auto anneal = [&](double first, double at_summit, double last) {
    const double start = rising ? first : at_summit;
    const double end = rising ? at_summit : last;
    return options.anneal_strategy == AnnealStrategy::cos ? along_cosine(start, end, progress)
                                                          : std::lerp(start, end, progress);
  };

  const double peak = options.max_lr.value_or(initial);
  const double first = peak / options.div_factor;
  Setting setting = {anneal(first, peak, first / options.final_div_factor)};
  if (options.cycle_momentum) {
    setting.momentum = anneal(options.max_momentum, options.base_momentum, options.max_momentum);
  }
  return setting;
}

Curve one_cycle(const OneCycleLROptions& options) {
  const OpScope scope("OneCycleLR");
  nn::not_negative(options.max_lr.value_or(0), "max_lr");
  nn::at_least(1, options.total_steps, "total_steps");
  nn::fraction(options.pct_start, "pct_start");
  nn::decay_rate(options.base_momentum, "base_momentum");
  nn::decay_rate(options.max_momentum, "max_momentum");
  if (!(options.div_factor > 0 && options.final_div_factor > 0)) {
    fail(ErrorKind::argument, "div_factor and final_div_factor must be positive, got {} and {}",
         options.div_factor, options.final_div_factor);
  }
  return [=](std::int64_t step, double initial) { return one_cycle_at(options, step, initial); };
}

}  // namespace

LambdaLR::LambdaLR(const Optimizer& optimizer, std::function<double(std::int64_t step)> factor)
    : Schedule(optimizer, scaled_by(std::move(factor))) {}

StepLR::StepLR(const Optimizer& optimizer, std::int64_t step_size, double gamma)
    : Schedule(optimizer, stairs("StepLR", step_size, gamma)) {}

MultiStepLR::MultiStepLR(const Optimizer& optimizer, std::vector<std::int64_t> milestones,
                         double gamma)
    : Schedule(optimizer, at_milestones(std::move(milestones), gamma)) {}

ExponentialLR::ExponentialLR(const Optimizer& optimizer, double gamma)
    : Schedule(optimizer, stairs("ExponentialLR", 1, gamma)) {}

LinearLR::LinearLR(const Optimizer& optimizer, const LinearLROptions& options)
    : Schedule(optimizer, line(options)) {}

CosineAnnealingLR::CosineAnnealingLR(const Optimizer& optimizer, std::int64_t t_max,
                                     const CosineAnnealingLROptions& options)
    : Schedule(optimizer, cosine(t_max, options)) {}

OneCycleLR::OneCycleLR(const Optimizer& optimizer, const OneCycleLROptions& options)
    : Schedule(optimizer, one_cycle(options)) {
  // As in PyTorch, later schedules take the cycle's first rate as the initial one.
  if (options.max_lr) optimizer.set_initial_lr(*options.max_lr / options.div_factor);
}

}  // namespace weft::optim
