// Measures one thing, and prints it as a JSON object. peer.py does the same for the peers.

#include <iostream>
#include <set>

#include <weft/weft.h>

#include "bench.h"

namespace {

using namespace weft;

constexpr const char* usage =
    "usage: weft-bench names|limits|serve|eager|compiled SECONDS [WORKLOAD...]\n";

void print_time(const bench::Work& work, bool compiles, double seconds) {
  const GradMode mode(work.trains);
  auto function = work.function;
  if (compiles) function = compile(work.function);
  const std::int64_t before = memory::statistics().live_bytes;
  const std::int64_t elements = function(work.inputs).numel();
  memory::reset_peak();
  const double time = bench::shortest_time(seconds, [&] { function(work.inputs); });
  std::cout << R"({"seconds": )" << time << R"(, "elements": )" << elements;
  if (work.trains && !compiles) {
    std::cout << R"(, "peak_bytes": )" << memory::statistics().peak_bytes - before;
  }
  std::cout << "}";
}

/// Returns false for a task that it does not know.
bool run(const std::string& task, double seconds, const std::set<std::string>& names) {
  if (task == "limits") {
    std::cout << R"({"threads": )" << num_threads() << R"(, "flops": )"
              << bench::peak_flops(seconds) << R"(, "bytes_per_second": )"
              << bench::peak_bytes_per_second(seconds) << "}\n";
    return true;
  }
  if (task == "serve") {
    const auto [rate, median, p99] = bench::serve(seconds);
    std::cout << R"({"rows_per_second": )" << rate << R"(, "median": )" << median << R"(, "p99": )"
              << p99 << "}\n";
    return true;
  }
  if (task != "names" && task != "eager" && task != "compiled") return false;
  const char* separator = "";
  std::cout << "{";
  for (const auto& [name, make] : bench::workloads()) {
    if (!names.empty() && !names.contains(name)) continue;
    std::cout << std::exchange(separator, ", ") << '"' << name << R"(": )";
    task == "names" ? void(std::cout << "null") : print_time(make(), task == "compiled", seconds);
  }
  std::cout << "}\n";
  return true;
}

}  // namespace

int main(int argc, char** argv) {
  try {
    if (argc >= 3 && run(argv[1], std::stod(argv[2]), {argv + 3, argv + argc})) return 0;
    std::cerr << usage;
    return 2;
  } catch (const std::exception& error) {
    std::cerr << "weft-bench: " << error.what() << '\n';
    return 1;
  }
}
