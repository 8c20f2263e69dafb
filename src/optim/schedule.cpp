// What all schedules share. Their curves are in curves.cpp.

#include <weft/optim/schedules.h>

#include <weft/ops/creation.h>

#include "core/arithmetic.h"
#include "nn/arguments.h"
#include "nn/loading.h"

namespace weft::optim {

struct Schedule::Contents {
  /// A group that was added after the schedule was made joins it at the rate that it has.
  std::vector<double> all_initial_rates() const {
    std::vector<double> rates = initial_rates;
    while (rates.size() < optimizer.group_count()) rates.push_back(optimizer.lr(rates.size()));
    return rates;
  }

  /// Asks the curve for every group first, so that a bad value changes nothing.
  void move_to(std::int64_t step, std::vector<double> rates) {
    std::vector<Setting> settings;
    settings.reserve(rates.size());
    for (const double rate : rates) {
      const Setting& setting = settings.emplace_back(curve(step, rate));
      nn::not_negative(setting.lr, "the scheduled learning rate");
      nn::decay_rate(setting.momentum.value_or(0), "the scheduled momentum");
    }
    for (std::size_t group = 0; group < settings.size(); ++group) {
      const auto& [lr, momentum] = settings[group];
      optimizer.set_lr(lr, group);
      if (momentum && optimizer.momentum(group)) optimizer.set_momentum(*momentum, group);
    }
    count = step;
    initial_rates = std::move(rates);
  }

  Optimizer optimizer;
  Curve curve;
  std::int64_t count = 0;
  std::vector<double> initial_rates = {};
};

Schedule::Schedule(const Optimizer& optimizer, Curve curve)
    : contents_(std::make_shared<Contents>(Contents{optimizer, std::move(curve)})) {
  const OpScope scope("Schedule");
  if (!contents_->curve) fail(ErrorKind::argument, "the function is empty");
  contents_->move_to(0, contents_->all_initial_rates());
}

void Schedule::step() const {
  const OpScope scope("Schedule::step");
  contents_->move_to(checked_add(contents_->count, 1), contents_->all_initial_rates());
}

std::int64_t Schedule::step_count() const { return contents_->count; }

StateDict Schedule::state_dict() const {
  return {{"step", full({}, contents_->count)},
          {"initial_lrs", tensor(contents_->all_initial_rates())}};
}

void Schedule::load_state_dict(const StateDict& state) const {
  const OpScope scope("load_state_dict");
  const StateDict values = nn::prepare_load(state_dict(), state).values;
  contents_->move_to(nn::at_least(0, values.at("step").item<std::int64_t>(), "step"),
                     values.at("initial_lrs").to_vector<double>());
}

}  // namespace weft::optim
