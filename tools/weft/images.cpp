// The commands classify and embed, for a model of images. Each item is a file's path.

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <filesystem>
#include <iostream>
#include <stdexcept>

#include <weft/models.h>
#include <weft/threads.h>

#include "bulk.h"
#include "commands.h"
#include "console.h"
#include "results.h"
#include "settings.h"

using namespace weft;
using namespace weft::models;

namespace {

/// Ends the command if an image's own bytes come in the place of paths. `run_in_bulk` goes on only
/// after a `runtime_error`, and would report each "line" of the image.
void require_paths(const std::vector<Item>& items) {
  const std::string& first = items[0].text;
  if (items[0].number == 1 && (first == "-" || first == "\x89PNG" || first.starts_with("\xff\xd8")))
    throw std::invalid_argument("give the paths of image files, and not an image's own bytes");
}

Tensors read_images(const std::vector<Item>& paths) {
  Tensors images(paths.size());
  parallel_for(std::ssize(paths), 1, [&](std::int64_t begin, std::int64_t end) {
    for (std::int64_t i = begin; i < end; ++i) images[i] = read_image(paths[i].text);
  });
  return images;
}

/// A decoded photograph takes tens of megabytes, so a batch has only enough to keep a device busy.
BulkOptions options_for_images(const ModelArguments& model) {
  const int images = options_of(model).device.is_cpu() ? 2 * num_threads() : 32;
  return {
      .max_items = static_cast<std::size_t>(images), .noun = "image", .skips_blank_lines = true};
}

}  // namespace

bool is_for_images(const ModelArguments& model) {
  return std::ranges::count(tasks_of(source_of(model)), Task::image_embedding) > 0;
}

void warn_of_image_path(const BulkArguments& texts) {
  if (texts.items.empty()) return;
  const std::filesystem::path path = texts.items[0];
  std::string ending = path.extension();
  for (char& letter : ending)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  std::error_code ignored;
  if ((ending == ".jpg" || ending == ".jpeg" || ending == ".png") && exists(path, ignored)) {
    std::cerr << fmt::format(
        "the model is for texts, so it reads the name '{}' and not that image\n",
        on_one_line(texts.items[0]));
  }
}

void classify_images(const ModelArguments& model, const BulkArguments& paths, std::int64_t top) {
  const auto classifier = load_as_asked<Classifier>(model);
  const auto classify = [&](const std::vector<Item>& items) {
    require_paths(items);
    std::vector<Result> results;
    for (const std::vector<Prediction>& each : classifier.classify_batch(read_images(items), top))
      results.push_back(labels_result(each));
    return results;
  };
  BulkOptions options = options_for_images(model);
  options.gives_lists = true;
  run_in_bulk(paths, classify, options);
}

void embed_images(const ModelArguments& model, const BulkArguments& paths) {
  const auto encoder = load_as_asked<ImageEncoder>(model);
  const auto embed = [&](const std::vector<Item>& items) {
    require_paths(items);
    for (const Item& item : items) {
      std::error_code ignored;
      if (encoder.has_text_tower() && !std::filesystem::exists(item.text, ignored)) {
        throw std::runtime_error(
            fmt::format("there is no file '{:.200}'; to embed texts, add --texts", item.text));
      }
    }
    return embedding_results(encoder.embed(read_images(items)));
  };
  BulkOptions options = options_for_images(model);
  options.placeholder = "null";
  run_in_bulk(paths, embed, options);
}

void embed_captions(const ModelArguments& model, const BulkArguments& texts) {
  const auto encoder = load_as_asked<ImageEncoder>(model);
  encoder.tokenizer();  // A model without one is refused once, and not for each text.
  const auto embed = [&](const std::vector<Item>& items) {
    std::vector<Result> results = embedding_results(encoder.embed_texts(texts_of(items)));
    for (std::size_t i = 0; i < items.size(); ++i) {
      if (!encoder.truncates(items[i].text)) continue;
      results[i].note =
          fmt::format("is truncated, since the model reads only {} tokens", encoder.max_length());
    }
    return results;
  };
  run_in_bulk(texts, embed, {.placeholder = "null"});
}
