// Work that must take time and memory in proportion to its size. Each kind is done at a size n and
// at 10n, so the ratios should be near 10, and quadratic growth would give 100.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <functional>
#include <limits>
#include <new>

#include <weft/models/tokenizer.h>
#include <weft/os.h>
#include <weft/weft.h>

using namespace weft;

namespace {

/// The bytes that `new` has given out while `is_on`. weft's allocator counts those of tensors.
struct HeapCount {
  std::atomic<bool> is_on = false;
  std::atomic<std::int64_t> live = 0;
  std::atomic<std::int64_t> peak = 0;
};

constinit HeapCount heap;

/// It precedes each block, and says how many bytes were counted for it.
struct alignas(std::max_align_t) Header {
  std::int64_t counted;
};

/// What is measured. Making one sets up its data, and is not measured.
using Work = std::function<void()>;

Work tracked_outputs(int count) {
  Tensors weights(count);
  for (Tensor& weight : weights) weight = randn({8}).requires_grad_();
  return [=] {
    const auto heads = compile([&](const Tensor& x) {
      const Tensor trunk = tanh(x);
      Tensors outputs;
      for (const Tensor& weight : weights) outputs.push_back(sin(trunk * weight));
      return outputs;
    });
    const Tensor x = ones({8}, {.requires_grad = true});
    for (const int stride : {1, 2, count}) {
      const Tensors outputs = heads(x);
      Tensors used;
      for (int i = 0; i < count; i += stride) used.push_back(outputs[i]);
      backward(sum(stack(used, 0)));
    }
  };
}

Work training_step(int count) {
  std::vector<nn::Linear> layers;
  Tensors parameters;
  for (int i = 0; i < count; ++i) parameters.append(layers.emplace_back(8, 8).parameters());
  return [layers, adam = optim::AdamW(parameters)] {
    compile([&](Tensor x) {
      for (const nn::Linear& layer : layers) x = x + tanh(layer(x));
      adam.step(backward(sum(x)));
    })(ones({4, 8}));
  };
}

Work parallel_branches(int count) {
  return [=] {
    compile([&](const Tensor& x) {
      Tensors branches;
      for (int i = 0; i < count; ++i) branches.push_back(sin(x * i));
      return sum(stack(branches, 0), 0);
    })(ones({8}));
  };
}

Work optimizer_groups(int count) {
  Tensors parameters(count);
  for (Tensor& parameter : parameters) parameter = ones({8}, {.requires_grad = true});
  return [=] {
    const optim::SGD sgd({parameters[0]}, {.lr = 0.1});
    for (int i = 1; i < count; ++i) sgd.add_group({parameters[i]}, {.lr = 0.1});
  };
}

/// Byte-level BPE, as GPT-2 has it. Token 2 is the byte 0xA1, with which no character starts.
models::Tokenizer byte_tokenizer() {
  return models::Tokenizer::from_json(
      R"({"model": {"vocab": {"!": 0, "!!": 1, "\u00a1": 2}, "merges": ["! !"]},
          "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": false},
          "decoder": {"type": "ByteLevel"}})");
}

Work invalid_bytes(int count) {
  return [count, tokenizer = byte_tokenizer()] {
    models::TextStream stream(tokenizer);
    std::string text;
    for (int i = 0; i < count; ++i) text += stream.put(2);
    if (text.empty()) throw std::runtime_error("TextStream gave no text");
  };
}

Work truncated_text(int bytes) {
  return [text = std::string(bytes, '!'), tokenizer = byte_tokenizer()] {
    tokenizer.encode(text, {.max_length = 16});
  };
}

Work dlpack_chain(int count) {
  return [=] {
    Tensor x = ones({8});
    for (int i = 0; i < count; ++i) x = from_dlpack(to_dlpack_versioned(x));
  };
}

Work many_shards(int count) {
  StateDict tensors;
  for (int i = 0; i < count; ++i) tensors["weight" + std::to_string(i)] = ones({8});
  return [=] {
    const std::filesystem::path folder = std::filesystem::temp_directory_path() /
                                         ("weft-growth-" + std::to_string(os::process_id()));
    std::filesystem::create_directory(folder);
    const std::string index = folder / "model.safetensors.index.json";
    save(index, tensors, {.max_shard_bytes = 1});
    load(index);
    std::filesystem::remove_all(folder);
  };
}

struct Cost {
  double milliseconds = std::numeric_limits<double>::infinity();
  double megabytes = 0;
};

/// The peak memory of a first run, and the shortest time of three more.
Cost cost_of(const Work& work) {
  Cost cost;
  memory::reset_peak();
  const std::int64_t before = (heap.peak = heap.live.load()) + memory::statistics().live_bytes;
  heap.is_on = true;
  work();
  heap.is_on = false;
  cost.megabytes = static_cast<double>(heap.peak + memory::statistics().peak_bytes - before) / 1e6;
  for (int round = 0; round < 3; ++round) {
    const auto start = std::chrono::steady_clock::now();
    work();
    const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - start;
    cost.milliseconds = std::min(cost.milliseconds, time.count());
  }
  return cost;
}

struct Row {
  const char* name;
  Work (*make)(int);
  int size;
};

constexpr Row rows[] = {{"tracked outputs", tracked_outputs, 100},
                        {"layers of a training step", training_step, 500},
                        {"parallel branches", parallel_branches, 3000},
                        {"calls of add_group", optimizer_groups, 1000},
                        {"invalid bytes in a TextStream", invalid_bytes, 1000},
                        {"bytes to encode with max_length", truncated_text, 2'000'000},
                        {"chained calls of from_dlpack", dlpack_chain, 6000},
                        {"shards", many_shards, 110}};

}  // namespace

// Inlined into a caller, these would seem to the compiler to reach outside the caller's object.

[[gnu::noinline]] void* operator new(std::size_t bytes) {
  auto* header = static_cast<Header*>(std::malloc(sizeof(Header) + bytes));
  if (!header) throw std::bad_alloc();
  header->counted = heap.is_on ? static_cast<std::int64_t>(bytes) : 0;
  if (header->counted > 0) heap.peak = std::max(heap.peak.load(), heap.live += header->counted);
  return header + 1;
}

[[gnu::noinline]] void operator delete(void* block) noexcept {
  if (!block) return;
  Header* header = static_cast<Header*>(block) - 1;
  if (header->counted > 0) heap.live -= header->counted;
  std::free(header);
}

void operator delete(void* block, std::size_t /*bytes*/) noexcept { ::operator delete(block); }

int main(int argc, char** argv) try {
  if (argc > 2) throw std::invalid_argument("usage: weft-growth [PART_OF_A_ROWS_NAME]");
  std::printf("%-32s %8s %9s %9s %6s %9s %9s %6s\n", "", "n", "ms, n", "ms, 10n", "ratio", "MB, n",
              "MB, 10n", "ratio");
  for (const auto& [name, make, size] : rows) {
    if (argc == 2 && std::string_view(name).find(argv[1]) == std::string_view::npos) continue;
    make(2)();  // What is done once in a process belongs to neither size.
    const Cost small = cost_of(make(size));
    const Cost large = cost_of(make(10 * size));
    std::printf("%-32s %8d %9.2f %9.2f %6.1f %9.3f %9.3f %6.1f\n", name, size, small.milliseconds,
                large.milliseconds, large.milliseconds / small.milliseconds, small.megabytes,
                large.megabytes, large.megabytes / small.megabytes);
  }
} catch (const std::exception& error) {
  std::fprintf(stderr, "weft-growth: %s\n", error.what());
  return 1;
}
