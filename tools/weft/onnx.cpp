#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <iostream>

#include <weft/io/files.h>
#include <weft/onnx.h>
#include <weft/ops.h>
#include <weft/profiler.h>

#include "commands.h"
#include "console.h"
#include "settings.h"

using namespace weft;

namespace {

using AxisSizes = std::map<std::string, std::int64_t>;

void list_ports(std::string_view kind, const std::vector<onnx::Port>& ports) {
  for (const onnx::Port& port : ports) {
    std::cout << fmt::format("{:7}{}  {}{}\n", kind, on_one_line(port.name),
                             on_one_line(to_string(port)), port.is_optional ? ", optional" : "");
  }
}

bool has_axis(const onnx::Port& port, const std::string& name) {
  return port.shape && std::ranges::count(*port.shape, name, &onnx::Axis::name) > 0;
}

AxisSizes axis_sizes(const onnx::Model& model, const std::vector<std::string>& settings) {
  AxisSizes sizes;
  for (const std::string& setting : settings) {
    const std::size_t mark = setting.rfind('=');
    const std::string name = setting.substr(0, mark);
    const char* const end = setting.data() + setting.size();
    const auto read = std::from_chars(setting.data() + (mark + 1), end, sizes[name]);
    if (mark == std::string::npos || read.ec != std::errc() || read.ptr != end || sizes[name] < 0)
      throw std::runtime_error(fmt::format("--axis: '{}' is not NAME=SIZE", setting));
    if (std::ranges::none_of(model.inputs(), [&](auto& port) { return has_axis(port, name); }))
      throw std::runtime_error(fmt::format("--axis: no input has an axis '{}'", name));
  }
  return sizes;
}

/// Floats are random. Integers are ones, which do for ids, masks and lengths.
StateDict made_up_inputs(const onnx::Model& model, const AxisSizes& sizes) {
  StateDict inputs;
  for (const onnx::Port& port : model.inputs()) {
    if (port.is_optional) continue;
    if (!port.dtype || !port.shape) {
      throw std::runtime_error(fmt::format(
          "the model does not say what its input '{}' is; give a file of inputs", port.name));
    }
    Shape shape;
    for (const auto& [size, name] : *port.shape)
      shape.push_back(size.value_or(sizes.contains(name) ? sizes.at(name) : 1));
    inputs[port.name] =
        (is_floating_point(*port.dtype) ? rand(shape) : ones(shape)).to(*port.dtype);
  }
  return inputs;
}

template <class Work>
double milliseconds_of(const Work& work) {
  const Clock::time_point start = Clock::now();
  work();
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

}  // namespace

void inspect_onnx_model(const std::string& path) {
  const onnx::Summary summary = onnx::inspect(path);
  list_ports("input", summary.inputs);
  list_ports("output", summary.outputs);
  for (const auto& [domain, version] : summary.opsets)
    std::cout << fmt::format("opset  {}  {}\n", on_one_line(domain), version);
  std::int64_t nodes = 0;
  for (const auto& [op, count] : summary.ops) {
    std::cout << fmt::format("op     {}  {}\n", on_one_line(op), count);
    nodes += count;
  }
  for (const std::string& line : summary.unsupported)
    std::cout << "unsupported  " << on_one_line(line) << '\n';
  if (!summary.producer.empty()) std::cerr << "producer: " << on_one_line(summary.producer) << '\n';
  for (const auto& [key, value] : summary.metadata)
    std::cerr << on_one_line(key + ": " + value) << '\n';
  std::cerr << fmt::format("onnx, {} nodes, {}\n", nodes,
                           summary.unsupported.empty() ? "all supported" : "cannot be loaded");
}

void run_onnx_model(const RunArguments& arguments) {
  const Device device = device_named(arguments.device);
  std::optional<onnx::Model> model;
  const double loading =
      milliseconds_of([&] { model.emplace(arguments.model, onnx::Options{device}); });
  const StateDict given = arguments.inputs.empty()
                              ? made_up_inputs(*model, axis_sizes(*model, arguments.axes))
                              : load(arguments.inputs);
  StateDict inputs;
  for (const auto& [name, tensor] : given) inputs[name] = tensor.to(device);

  StateDict outputs;
  const auto run = [&] {
    outputs = model->run(inputs);
    device.synchronize();
  };
  const double first = milliseconds_of(run);
  if (!arguments.outputs.empty()) save(arguments.outputs, outputs);
  for (const auto& [name, tensor] : outputs)
    std::cout << fmt::format("{}  {}\n", on_one_line(name),
                             to_string(Spec(tensor.dtype(), tensor.shape())));

  if (arguments.explain) std::cout << model->explain(inputs);
  if (arguments.timed_runs > 0) {
    std::vector<double> times;
    while (std::ssize(times) < arguments.timed_runs) times.push_back(milliseconds_of(run));
    std::ranges::sort(times);
    std::cout << fmt::format(
        "load {:.2f} ms, first run {:.2f} ms, then best {:.3f} ms and median {:.3f} ms\n", loading,
        first, times.front(), times[times.size() / 2]);
  }
  if (arguments.profile) {
    Profiler profiler({.wait_for_devices = true});
    run();
    profiler.stop();
    std::cout << profiler.table();
  }
}
