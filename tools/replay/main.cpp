// weft-replay runs small programs of tensor ops through the public API, so that another program can
// judge their results and their speed.

#include <algorithm>
#include <chrono>
#include <iostream>
#include <limits>

#include <weft/grad_mode.h>
#include <weft/io.h>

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

/// Runs cases on the tensors of a suite, and collects their outputs.
class Runner {
 public:
  explicit Runner(const CommandLine& command)
      : command_(command), data_(weft::load_safetensors(tensor_file(command.suite))) {}

  Outcome attempt(const SuiteEntry& entry) {
    if (command_.compile) return Failure{.unsupported = true, .message = "weft has no compile()"};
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
    std::vector<Tensor> outputs;
    const auto run_once = [&] {
      outputs.clear();
      outputs = work.program.run(inputs);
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
    const replay::CommandLine command = replay::parse_command_line({argv + 1, argv + argc});
    if (command.help) {
      std::cout << replay::usage;
    } else {
      replay::replay_suite(command);
    }
    return 0;
  } catch (const replay::UsageError& error) {
    std::cerr << "weft-replay: " << error.what() << "\n\n" << replay::usage;
    return 2;
  } catch (const std::exception& error) {
    std::cerr << "weft-replay: " << error.what() << '\n';
    return 1;
  }
}
