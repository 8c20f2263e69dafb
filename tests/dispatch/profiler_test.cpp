#include <weft/profiler.h>

#include <map>
#include <thread>

#include <weft/json.h>
#include <weft/op.h>
#include <weft/ops.h>
#include <weft/tile.h>

#include "support/expect.h"
#include "support/scratch_folder.h"

namespace weft::profiler_test {
namespace {

using test::throws;

/// It has no kernel, and a definition only for f32.
struct Doubled : Op {
  explicit Doubled(std::string given) : label(std::move(given)) {}
  std::string_view name() const override { return label; }
  Specs outputs(const Specs& in) const override { return {in[0]}; }
  Tensors definition(const Tensors& in) const override {
    return in[0].dtype() == DType::f32 ? Tensors{in[0] + in[0]} : Tensors();
  }

  std::string label;
};

ProfileRow row_of(const Profiler& profiler, Activity activity, std::string_view name) {
  for (const ProfileRow& row : profiler.rows()) {
    if (row.activity == activity && row.name == name) return row;
  }
  return {};
}

/// The timed events of a trace, in the order that they ended.
json::Array events_of(const std::string& trace) {
  const json::Value parsed = json::parse(trace);
  json::Array events;
  for (const json::Value& event : parsed["traceEvents"].as_array()) {
    if (event["ph"].as_string() == "X") events.push_back(event);
  }
  return events;
}

TEST(Profiler, CountsTheOpsFromItsStartToItsStop) {
  const Tensor x = ones({4});
  Profiler outer;
  exp(x);
  Profiler inner;
  exp(x + x);
  inner.stop();
  exp(x);
  EXPECT_EQ(row_of(outer, Activity::op, "exp").calls, 3);
  EXPECT_EQ(row_of(inner, Activity::op, "exp").calls, 1);
  EXPECT_EQ(inner.rows().size(), 2);
  EXPECT_NE(inner.table().find("\nadd   op         cpu               1 "), std::string::npos)
      << inner.table();
}

TEST(Profiler, ShowsShapesAndAnOpWithoutAKernel) {
  const Tensor x = ones({2, 3});
  const Tensor whole = x.to(DType::i32);
  const Profiler profiler;
  apply(Doubled("doubled"), {x});
  const ProfileRow row = row_of(profiler, Activity::no_kernel, "doubled");
  EXPECT_EQ(row.total, row.self + row_of(profiler, Activity::op, "add").total);
  EXPECT_THROW(apply(Doubled("doubled"), {whole}), Error);

  const json::Array events = events_of(profiler.trace());
  ASSERT_EQ(events.size(), 3);
  EXPECT_EQ(events[0]["name"].as_string(), "add");
  EXPECT_EQ(events[0]["args"].dump(),
            R"({"detail":"(f32[2, 3], f32[2, 3]) -> f32[2, 3]","device":"cpu","in":"doubled"})");
  EXPECT_EQ(events[1]["cat"].as_string(), "no kernel");
  EXPECT_EQ(events[2]["cat"].as_string(), "no kernel");
  EXPECT_EQ(events[2]["args"].dump(), R"-({"detail":"(i32[2, 3])","device":"cpu","failed":true})-");
}

TEST(Profiler, ShowsLaunchesCompilationsAndTransfers) {
  for (const Device device : Device::all()) {
    SCOPED_TRACE(device);
    const tile::Kernel bump("bump", [](tile::Out x) { x.store({0}, x.load({0}, {4}) + 0.125); });
    const Profiler profiler({.wait_for_devices = true});
    const Tensor x = ones({4}).to(device);
    bump.launch({1}, x);
    bump.launch({1}, x);
    EXPECT_EQ(x.to_vector<float>()[3], 1.25);

    const int on_gpu = device.is_cpu() ? 0 : 1;
    EXPECT_EQ(row_of(profiler, Activity::launch, "bump").calls, 2);
    EXPECT_EQ(row_of(profiler, Activity::launch, "bump").device, device);
    EXPECT_EQ(row_of(profiler, Activity::compile, "bump").calls, on_gpu);
    EXPECT_EQ(row_of(profiler, Activity::transfer, "upload").calls, on_gpu);
    EXPECT_EQ(row_of(profiler, Activity::transfer, "download").calls, on_gpu);
    EXPECT_EQ(profiler.table().find("waits for its work") == std::string::npos, device.is_cpu());
  }
}

TEST(Profiler, WritesAnyNameAsJson) {
  const Tensor x = ones({1});
  const Profiler profiler;
  apply(Doubled("a\"b\\c\n\x01{}é\xff"), {x});
  EXPECT_EQ(events_of(profiler.trace()).at(1)["name"].as_string(), "a\"b\\c\n\x01{}é\uFFFD");
}

TEST(Profiler, StaysBoundedAndSaysWhatItDropped) {
  const Tensor x = ones({1});
  const Profiler profiler({.max_events = 10});
  for (int i = 0; i < 5000; ++i) apply(Doubled(std::to_string(i) + std::string(1000, 'x')), {x});
  EXPECT_EQ(events_of(profiler.trace()).size(), 10);
  EXPECT_LT(profiler.trace().size(), 5000);
  EXPECT_EQ(json::parse(profiler.trace())["otherData"]["dropped_events"].as_integer(), 9990);
  EXPECT_EQ(row_of(profiler, Activity::op, "add").calls, 5000);
  EXPECT_EQ(row_of(profiler, Activity::no_kernel, "(others)").calls, 5000 - 4095);
}

TEST(Profiler, SeesEveryThreadWhileOthersStartAndStop) {
  const Tensor x = ones({1});
  const Profiler profiler;
  const auto work = [&] {
    for (int i = 0; i < 100; ++i) {
      const Profiler brief;
      exp(x);
      EXPECT_GE(row_of(brief, Activity::op, "exp").calls, 1);
    }
  };
  std::thread other(work);
  work();
  other.join();
  std::map<std::int64_t, int> by_thread;
  for (const json::Value& event : events_of(profiler.trace()))
    ++by_thread[event["tid"].as_integer()];
  ASSERT_EQ(by_thread.size(), 2);
  for (const auto& [thread, count] : by_thread) EXPECT_EQ(count, 100);
}

TEST(Profiler, SavesItsTraceOrSaysWhyNot) {
  const test::ScratchFolder folder;
  const Profiler profiler;
  profiler.save_trace(folder / "trace.json");
  EXPECT_TRUE(events_of(folder.read("trace.json")).empty());
  EXPECT_TRUE(throws([&] { profiler.save_trace(folder / "absent/trace.json"); }, ErrorKind::io,
                     {"absent/trace.json", "No such file"}));
  EXPECT_TRUE(throws([] { Profiler({.max_events = -1}); }, ErrorKind::argument, {"max_events"}));
}

}  // namespace
}  // namespace weft::profiler_test
