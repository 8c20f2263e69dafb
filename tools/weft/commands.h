#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <weft/dtype.h>

// Each prints its results to the standard output, and throws if it fails.

void list_devices();
void show_cache();
void clear_cache();

/// One of the floating-point dtypes, by its name here or in PyTorch.
weft::DType dtype_named(const std::string& name);

void inspect_file(const std::string& path);
/// An empty `dtype` keeps those of the tensors.
void convert_file(const std::string& from, const std::string& to, const std::string& dtype);

struct RunArguments {
  std::string model;
  std::string inputs;   ///< Empty, for random ones.
  std::string outputs;  ///< Empty, for no file.
  std::string device = "cpu";
  /// As "name=size", for the named axes of random inputs.
  std::vector<std::string> axes;
  std::int64_t timed_runs = 0;
  bool profile = false;
  bool explain = false;
};

void inspect_onnx_model(const std::string& path);
void run_onnx_model(const RunArguments& arguments);

struct ModelArguments {
  std::string name;
  std::string revision = "main";
  std::string device = "cpu";
  std::string dtype = "f32";
  bool mmap = false;
};

struct SamplingArguments {
  std::optional<double> temperature;
  std::int64_t top_k = 0;
  double top_p = 1;
  double min_p = 0;
  std::optional<double> repetition_penalty;
  std::optional<std::uint64_t> seed;
  std::vector<std::string> stop_strings;
};

struct GenerateArguments {
  std::string prompt;
  std::int64_t max_tokens = 128;
  SamplingArguments sampling;
};

struct ChatArguments {
  std::optional<std::string> system;
  std::optional<std::int64_t> context;
  std::optional<std::int64_t> max_tokens;
  std::optional<bool> thinking;
  std::optional<std::string> template_file;
  SamplingArguments sampling;
};

struct PerplexityArguments {
  std::string path;
  std::optional<std::int64_t> context;
  std::int64_t windows = INT64_MAX;
};

void generate_text(const ModelArguments& model, const GenerateArguments& arguments);
void hold_chat(const ModelArguments& model, const ChatArguments& arguments);
void measure_perplexity(const ModelArguments& model, const PerplexityArguments& arguments);
void embed_texts(const ModelArguments& model, std::vector<std::string> texts);
void tokenize_text(const ModelArguments& model, const std::string& text);
void classify_images(const ModelArguments& model, const std::vector<std::string>& paths);
void quantize_model(const ModelArguments& model, const std::string& path,
                    const std::string& format);
