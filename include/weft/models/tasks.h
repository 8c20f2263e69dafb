// Which architectures weft knows, and what each is for.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include <weft/models/json.h>
#include <weft/models/source.h>

#pragma GCC visibility push(default)

namespace weft::models {

/// What a model can be asked to do. Each has a class and a command, which docs/models.md lists.
enum class Task : std::uint8_t {
  text_generation,
  text_to_text,
  text_embedding,
  reranking,
  text_classification,
  token_classification,
  question_answering,
  transcription,
  image_classification,
  image_embedding,
};

/// A config's `model_type`. That of timm's configs, which have none, is "timm_wrapper".
std::string model_type(const Json& config);

/// The tasks of a model, by its `model_type` and the head that `architectures` names. The first is
/// the one that it was made for. There are none if weft does not know the architecture.
std::vector<Task> tasks_of(const Json& config);
/// The same from a model's config.json. A GGUF file is for text generation.
std::vector<Task> tasks_of(const Source& source);

/// Throws the error for a model that cannot do what it was asked. It names the command and the
/// class for the model's own task, or points to ONNX if weft does not know the architecture.
[[noreturn]] void refuse_task(const Source& source, const Json& config);

}  // namespace weft::models

#pragma GCC visibility pop
