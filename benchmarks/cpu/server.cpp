#include <array>
#include <numeric>
#include <thread>

#include <weft/weft.h>

#include "bench.h"
#include "networks.h"

using namespace weft;

namespace bench {

Service serve(double seconds) {
  constexpr std::size_t callers = 8;
  // ONNX Runtime, too, lets all callers run at once.
  const auto model =
      compile(networks::transformer(2, 256, 4, false), {.inference = true, .slots = callers});
  Tensors batches;
  for (const std::int64_t rows : {1, 2, 1, 4, 1, 3, 8, 2, 1, 6, 16}) {
    batches.push_back(randn({rows, 32, 256}));
    model(batches.back());
  }

  std::array<std::vector<double>, callers> latencies;
  std::array<std::int64_t, callers> rows = {};
  const Clock::time_point first = Clock::now();
  std::vector<std::thread> threads;
  threads.reserve(callers);
  for (std::size_t caller = 0; caller < callers; ++caller) {
    threads.emplace_back([&, caller] {
      for (std::size_t call = caller; call == caller || seconds_since(first) < seconds; ++call) {
        const Clock::time_point start = Clock::now();
        rows[caller] += model(batches[call % batches.size()]).size(0);
        latencies[caller].push_back(seconds_since(start));
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  const double elapsed = seconds_since(first);

  std::vector<double> all;
  for (const std::vector<double>& own : latencies) all.insert(all.end(), own.begin(), own.end());
  std::ranges::sort(all);
  return {std::accumulate(rows.begin(), rows.end(), 0.0) / elapsed, all[all.size() / 2],
          all[all.size() * 99 / 100]};
}

}  // namespace bench
