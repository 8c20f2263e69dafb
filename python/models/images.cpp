// The models for images. Where C++ takes an image, they take a file's path too.

#include <algorithm>

#include <weft/ops/rearrange.h>
#include <weft/threads.h>

#include "models/media.h"
#include "models/pretrained.h"
#include "models/sections.h"

namespace weft::python {
namespace {

using models::ImageModel;
using ImageOrPath = std::variant<Tensor, std::filesystem::path>;
using ImagesOrPaths = std::vector<ImageOrPath>;

Tensor image_of(const ImageOrPath& given) {
  if (const Tensor* image = std::get_if<Tensor>(&given)) return *image;
  const HeldGil gil;
  return nb::cast<Tensor>(media().attr("read_image")(std::get<std::filesystem::path>(given)));
}

/// Calls `visit` at least once. Only so many files are decoded at a time, however many there are.
void for_each_chunk(const ImagesOrPaths& given, const std::function<void(const Tensors&)>& visit) {
  const std::size_t chunk = std::max(32, num_threads());
  std::size_t next = 0;
  do {
    Tensors images;
    while (next < given.size() && images.size() < chunk) images.push_back(image_of(given[next++]));
    visit(images);
  } while (next < given.size());
}

void bind_image_classifier(nb::module_& module) {
  using models::Classifier;
  pretrained<Classifier, ImageModel>(module, "Classifier")
      .def_static(
          "with_new_head",
          [](const SourceOrName& source, const std::vector<std::string>& labels, Device device,
             DType dtype, models::ProblemType problem) {
            return Classifier::with_new_head(source_of(source), labels, {device, dtype}, problem);
          },
          "source"_a, "labels"_a, nb::kw_only(), "device"_a = "cpu", "dtype"_a = DType::f32,
          "problem"_a = models::ProblemType::single_label, NoGil())
      .def("forward", &Classifier::operator(), "pixels"_a, NoGil())
      .def(
          "classify",
          [](const Classifier& self, const ImageOrPath& image, std::int64_t count) {
            return self.classify(image_of(image), count);
          },
          "image"_a, "count"_a = 5, NoGil())
      .def(
          "classify_batch",
          [](const Classifier& self, const ImagesOrPaths& given, std::int64_t count) {
            std::vector<std::vector<models::Prediction>> all;
            for_each_chunk(given, [&](const Tensors& images) {
              std::ranges::move(self.classify_batch(images, count), std::back_inserter(all));
            });
            return all;
          },
          "images"_a, "count"_a = 5, NoGil())
      .def_prop_ro("labels", &Classifier::labels);
}

void bind_image_encoder(nb::module_& module) {
  using models::ImageEncoder;
  pretrained<ImageEncoder, ImageModel>(module, "ImageEncoder")
      .def("forward", &ImageEncoder::operator(), "pixels"_a, NoGil())
      .def(
          "embed",
          [](const ImageEncoder& self, const ImagesOrPaths& given) {
            Tensors rows;
            for_each_chunk(given,
                           [&](const Tensors& images) { rows.push_back(self.embed(images)); });
            return cat(rows);
          },
          "images"_a, NoGil())
      .def("embed_texts", &ImageEncoder::embed_texts, "texts"_a, NoGil())
      .def("text_features", &ImageEncoder::text_features, "ids"_a, NoGil())
      .def("similarity_scale", &ImageEncoder::similarity_scale, NoGil())
      .def("truncates", &ImageEncoder::truncates, "text"_a, NoGil())
      .def_prop_ro("has_text_tower", &ImageEncoder::has_text_tower)
      .def_prop_ro("max_length", &ImageEncoder::max_length)
      .def_prop_ro("tokenizer", &ImageEncoder::tokenizer);
}

}  // namespace

void bind_images(nb::module_& module) {
  module.def(
      "read_image", [](const std::filesystem::path& path) { return image_of(path); }, "path"_a,
      NoGil());
  nb::class_<ImageModel, nn::Module>(module, "ImageModel")
      .def(
          "preprocess",
          [](const ImageModel& self, const ImageOrPath& image) {
            return self.preprocess(image_of(image));
          },
          "image"_a, NoGil())
      .def("hidden_states", &ImageModel::hidden_states, "pixels"_a, NoGil())
      .def(
          "save", [](const ImageModel& self, const std::filesystem::path& to) { self.save(to); },
          "folder"_a, NoGil())
      .def("plans", &ImageModel::plans);
  bind_image_classifier(module);
  bind_image_encoder(module);
}

}  // namespace weft::python
