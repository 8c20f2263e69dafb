#include <weft/models/tasks.h>

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "fail.h"
#include "networks/text_encoder/families.h"
#include "networks/transformer/families.h"

namespace weft::models {
namespace {

struct TaskWords {
  std::string_view purpose;
  std::string_view command;
  std::string_view class_name;
};

/// In the order of `Task`.
constexpr std::array<TaskWords, 10> task_words = {{
    {"generating text", "generate", "Decoder"},
    {"turning a text into another", "generate", "TextToText"},
    {"embedding texts", "embed", "Encoder"},
    {"reranking", "rerank", "Reranker"},
    {"classifying texts", "classify", "TextClassifier"},
    {"labelling tokens", "tag", "Tagger"},
    {"answering questions", "answer", "Answerer"},
    {"transcribing speech", "transcribe", "Transcriber"},
    {"classifying images", "classify", "Classifier"},
    {"embedding images", "embed", "ImageEncoder"},
}};

/// A task of an architecture, for which its class in transformers must have this ending.
struct ArchitectureTask {
  std::string_view model_type;
  Task task;
  std::string_view class_ending = {};
};

// These stand for all types in the tables of families.
constexpr std::string_view any_decoder = "decoder";
constexpr std::string_view any_text_encoder = "text encoder";

/// A model has the tasks of all rows that match it, and was made for the first.
constexpr ArchitectureTask architecture_tasks[] = {
    {any_decoder, Task::text_generation},
    {"gemma3", Task::text_generation},
    {any_text_encoder, Task::text_classification, "ForSequenceClassification"},
    {any_text_encoder, Task::token_classification, "ForTokenClassification"},
    {any_text_encoder, Task::question_answering, "ForQuestionAnswering"},
    {any_text_encoder, Task::text_embedding},
    {"bart", Task::text_classification, "ForSequenceClassification"},
    {"bart", Task::text_to_text},
    {"t5", Task::text_to_text},
    {"mt5", Task::text_to_text},
    {"whisper", Task::transcription},
    {"resnet", Task::image_classification, "ForImageClassification"},
    {"resnet", Task::image_embedding},
    {"timm_wrapper", Task::image_classification},
    {"timm_wrapper", Task::image_embedding},
    {"convnext", Task::image_classification, "ForImageClassification"},
    {"convnext", Task::image_embedding},
    {"vit", Task::image_classification, "ForImageClassification"},
    {"vit", Task::image_embedding},
    {"dinov2", Task::image_classification, "ForImageClassification"},
    {"dinov2", Task::image_embedding},
    {"clip", Task::image_classification, "ForImageClassification"},
    {"clip", Task::image_embedding},
};

bool matches_type(const ArchitectureTask& row, std::string_view type) {
  if (row.model_type == any_decoder) {
    return std::ranges::count(transformer::all_families(), type, &transformer::Family::model_type) >
           0;
  }
  if (row.model_type == any_text_encoder) return text_encoder::find_family(type) != nullptr;
  return row.model_type == type;
}

bool has_one_label(const Json& config) {
  const std::size_t named = config["id2label"].size();
  return named > 0 ? named == 1 : config["num_labels"].number(2) == 1;
}

}  // namespace

std::string model_type(const Json& config) {
  if (!config["model_type"] && config["architecture"]) return "timm_wrapper";
  return config["model_type"].text();
}

std::vector<Task> tasks_of(const Json& config) {
  const std::string type = model_type(config);
  const std::vector<Json> classes = config["architectures"].items();
  const std::string class_name = classes.empty() ? "" : classes[0].text();
  std::vector<Task> tasks;
  for (const ArchitectureTask& row : architecture_tasks) {
    if (!matches_type(row, type) || !class_name.ends_with(row.class_ending)) continue;
    // A cross-encoder is a classifier of pairs with one label.
    if (row.task == Task::text_classification && has_one_label(config))
      tasks.push_back(Task::reranking);
    tasks.push_back(row.task);
  }
  return tasks;
}

std::vector<Task> tasks_of(const Source& source) {
  if (source.gguf_path()) return {Task::text_generation};
  return tasks_of(Json::read(source.path("config.json")));
}

void refuse_task(const Source& source, const Json& config) {
  const std::vector<Task> tasks = tasks_of(config);
  if (tasks.empty()) {
    config["model_type"].refuse_as_unsupported(
        "export the model to ONNX, which `weft run` and weft::onnx load");
  }
  const bool is_bare_body = tasks[0] == Task::text_embedding || tasks[0] == Task::image_embedding;
  const TaskWords& words = task_words[static_cast<std::size_t>(tasks[0])];
  fail(ErrorKind::unsupported,
       "'{}' (model_type {}) is a model for {}, and not for this task; use `weft {}`, or "
       "models::{} in a program{}",
       source.name(), model_type(config), words.purpose, words.command, words.class_name,
       is_bare_body ? ". To train a head for it, see with_new_head" : "");
}

}  // namespace weft::models
