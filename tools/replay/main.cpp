// weft-replay runs small programs of tensor ops through the public API, so that another program can
// judge their results and their speed.

#include <algorithm>
#include <chrono>
#include <functional>
#include <iostream>
#include <limits>

#include <weft/compile.h>
#include <weft/grad_mode.h>
#include <weft/io.h>
#include <weft/ops/elementwise.h>

#include "command_line.h"
#include "suite.h"

namespace replay {
namespace {

using weft::Tensor;

constexpr int fewest_timed_runs = 5;

/// The shortest time that `work` takes, when it is repeated for `seconds`.
template <class Work>
double shortest_time(double seconds, const Work& work) {
  using Clock = std::chrono::steady_clock;
  const auto since = [](Clock::time_point start) {
    return std::chrono::duration<double>(Clock::now() - start).count();
  };
  double shortest = std::numeric_limits<double>::infinity();
  const Clock::time_point first_start = Clock::now();
  for (std::int64_t runs = 0; runs < fewest_timed_runs || since(first_start) < seconds; ++runs) {
    const Clock::time_point start = Clock::now();
    work();
    shortest = std::min(shortest, since(start));
  }
  return shortest;
}

using Run = std::function<std::vector<Tensor>()>;

Tensor halved_copy(const Tensor& input) {
  Tensor copy = input.detach().clone();
  if (is_floating_point(input.dtype())) copy = (copy.to(weft::DType::f32) / 2).to(input.dtype());
  return copy.requires_grad_(input.requires_grad());
}

/// Compiles the case and calls it once on other values, which a plan must not have kept.
Run compiled_run(const Case& work, const std::vector<Tensor>& inputs) {
  weft::Tensors arguments;
  weft::Tensors others;
  for (std::size_t i = 0; i < inputs.size() && !work.inputs[i].is_constant; ++i) {
    arguments.push_back(inputs[i]);
    others.push_back(halved_copy(inputs[i]));
  }
  const auto compiled = weft::compile([&work, inputs](const weft::Tensors& given) {
    std::vector<Tensor> all = inputs;
    std::ranges::copy(given, all.begin());
    return weft::Tensors(work.program.run(all));
  });
  compiled(others);
  return [compiled, arguments] {
    const weft::Tensors outputs = compiled(arguments);
    return std::vector<Tensor>(outputs.begin(), outputs.end());
  };
}

/// Runs cases on the tensors of a suite, and collects their outputs.
class Runner {
 public:
  explicit Runner(const CommandLine& command)
      : command_(command), data_(weft::load_safetensors(tensor_file(command.suite))) {}

  Outcome attempt(const SuiteEntry& entry) {
    if (const auto* failure = std::get_if<Failure>(&entry.content)) return *failure;
    try {
      return run(entry.id + ":", std::get<Case>(entry.content));
    } catch (const weft::Error& error) {
      return Failure{.unsupported = error.kind() == weft::ErrorKind::unsupported,
                     .message = error.what()};
    } catch (const std::exception& error) {
      return Failure{.message = error.what()};
    }
  }

  const weft::StateDict& results() const { return results_; }

 private:
  /// A copy, since a case may change its inputs.
  Tensor load(const std::string& key) const {
    if (!data_.contains(key)) {
      throw std::runtime_error(tensor_file(command_.suite) + " has no tensor '" + key + "'");
    }
    return data_.at(key).clone().to(command_.device);
  }

  Success run(const std::string& prefix, const Case& work) {
    std::vector<Tensor> inputs;
    bool tracked = false;
    for (const Input& input : work.inputs) {
      inputs.push_back(load(prefix + input.name));
      if (input.requires_grad) inputs.back().requires_grad_();
      tracked = tracked || input.requires_grad;
    }

    const weft::GradMode grad_mode(tracked);
    const Run run_case =
        command_.compile ? compiled_run(work, inputs) : [&] { return work.program.run(inputs); };
    std::vector<Tensor> outputs;
    const auto run_once = [&] {
      outputs.clear();
      outputs = run_case();
      command_.device.synchronize();
    };
    run_once();
    Success success;
    if (command_.seconds) success.seconds = shortest_time(*command_.seconds, run_once);

    for (std::size_t i = 0; i < outputs.size(); ++i) {
      results_[prefix + work.outputs[i]] = outputs[i].detach().to(weft::Device()).contiguous();
    }
    return success;
  }

  const CommandLine& command_;
  weft::StateDict data_;
  weft::StateDict results_;
};

void replay_suite(const CommandLine& command) {
  const std::vector<SuiteEntry> suite = read_suite(command.suite);
  Runner runner(command);
  std::map<std::string, Outcome> outcomes;
  for (const SuiteEntry& entry : suite) outcomes.emplace(entry.id, runner.attempt(entry));
  weft::save_safetensors(tensor_file(command.report), runner.results());
  write_report(command.report, outcomes);
}

}  // namespace
}  // namespace replay

int main(int argc, char** argv) {
  try {
    if (const auto command = replay::parse_command_line(argc, argv)) replay::replay_suite(*command);
    return 0;
  } catch (const replay::UsageError& error) {
    std::cerr << "weft-replay: " << error.what() << "; see --help\n";
    return 2;
  } catch (const std::exception& error) {
    std::cerr << "weft-replay: " << error.what() << '\n';
    return 1;
  }
}
