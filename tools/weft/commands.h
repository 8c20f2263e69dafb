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
  std::string quantize;  ///< A format for the weights, or empty to leave them as they are.
};

/// What a command runs its model on.
struct BulkArguments {
  std::vector<std::string> items;
  /// Without `items`, the file whose lines are the items. Empty or "-" for the standard input.
  std::string input;
  bool json = false;
};

struct ClassifyArguments {
  std::int64_t top = 5;
  bool are_pairs = false;
};

struct RerankArguments {
  std::string query;
  std::int64_t top = INT64_MAX;
  bool is_unsorted = false;
};

struct AnswerArguments {
  std::optional<std::string> question;  ///< Without it, each item has its own.
  bool allows_no_answer = false;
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
  std::optional<std::int64_t> max_tokens;
  std::optional<std::int64_t> min_tokens;
  std::optional<std::int64_t> beams;
  std::optional<double> length_penalty;
  std::optional<std::int64_t> no_repeat_ngram_size;
  bool truncate = false;
  SamplingArguments sampling;
};

struct TranscribeArguments {
  std::optional<std::string> language;
  bool translate = false;
  bool timestamps = false;
  std::optional<std::int64_t> beams;
  std::string prompt;
  std::string format = "text";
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

void generate_text(const ModelArguments& model, const BulkArguments& prompts,
                   const GenerateArguments& arguments);
void transcribe_files(const ModelArguments& model, const BulkArguments& files,
                      const TranscribeArguments& arguments);
void hold_chat(const ModelArguments& model, const ChatArguments& arguments);
void measure_perplexity(const ModelArguments& model, const PerplexityArguments& arguments);
/// The items of these two are texts or images, whichever the model is for.
void embed_items(const ModelArguments& model, const BulkArguments& items, bool are_texts);
void classify_items(const ModelArguments& model, const BulkArguments& items,
                    const ClassifyArguments& arguments);
void rerank_texts(const ModelArguments& model, const BulkArguments& texts,
                  const RerankArguments& arguments);
void tag_texts(const ModelArguments& model, const BulkArguments& texts,
               const std::string& aggregation);
void answer_questions(const ModelArguments& model, const BulkArguments& texts,
                      const AnswerArguments& arguments);
void tokenize_text(const ModelArguments& model, const std::string& text);
bool is_for_images(const ModelArguments& model);
/// For a model of texts, whose first argument may have been meant as an image.
void warn_of_image_path(const BulkArguments& texts);
void classify_images(const ModelArguments& model, const BulkArguments& paths, std::int64_t top);
void embed_images(const ModelArguments& model, const BulkArguments& paths);
/// With the text tower of CLIP.
void embed_captions(const ModelArguments& model, const BulkArguments& texts);
void quantize_model(const ModelArguments& model, const std::string& path,
                    const std::string& format);
