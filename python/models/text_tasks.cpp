// The models for tasks on texts. Their spans count characters, as Python's strings do.

#include "models/characters.h"
#include "models/pretrained.h"
#include "models/sections.h"

namespace weft::python {

template <>
inline constexpr auto choices<models::Aggregation> = Choices{
    const_name("'none', 'simple', 'first', 'average', 'max'"),
    std::array{models::Aggregation::none, models::Aggregation::simple, models::Aggregation::first,
               models::Aggregation::average, models::Aggregation::max}};

}  // namespace weft::python

// NOLINTNEXTLINE(readability-identifier-naming): nanobind chooses this name.
template <>
struct nanobind::detail::type_caster<weft::models::Aggregation>
    : weft::python::ChoiceCaster<weft::models::Aggregation> {};

namespace weft::python {
namespace {

using models::TextModel;
using Texts = std::vector<std::string>;

template <class Span>
void count_characters(std::span<Span> spans, std::string_view text) {
  std::vector<models::TextRange> ranges;
  ranges.reserve(spans.size());
  for (const Span& span : spans) ranges.emplace_back(span.begin, span.end);
  ranges = in_characters(ranges, text);
  for (std::size_t i = 0; i < spans.size(); ++i) std::tie(spans[i].begin, spans[i].end) = ranges[i];
}

template <class Model>
Model with_own_labels(const SourceOrName& source, Device device, DType dtype) {
  return Model::with_new_head(source_of(source), {device, dtype});
}

void bind_text_model(nb::module_& module) {
  nb::class_<TextModel, nn::Module>(module, "TextModel")
      .def(
          "forward",
          [](const TextModel& self, const Tensor& ids, const Tensor& attention_mask,
             const Tensor& token_type_ids) { return self(ids, {attention_mask, token_type_ids}); },
          "ids"_a, nb::kw_only(), "attention_mask"_a = nb::none(), "token_type_ids"_a = nb::none(),
          NoGil())
      .def(
          "save", [](const TextModel& self, const std::filesystem::path& to) { self.save(to); },
          "folder"_a, NoGil())
      .def(
          "truncates",
          [](const TextModel& self, std::string_view text, const std::optional<std::string>& pair) {
            return pair ? self.truncates(text, *pair) : self.truncates(text);
          },
          "text"_a, "second"_a = nb::none(), NoGil())
      .def("plans", &TextModel::plans)
      .def_prop_ro("max_length", &TextModel::max_length)
      .def_prop_ro("tokenizer", &TextModel::tokenizer);

  using models::Encoder;
  pretrained<Encoder, TextModel>(module, "Encoder")
      .def("embed", &Encoder::embed, "texts"_a, NoGil())
      .def("pool", &Encoder::pool, "states"_a, "attention_mask"_a = nb::none(), NoGil())
      .def_prop_ro("drops_head", &Encoder::drops_head);
}

void bind_text_classifier(nb::module_& module) {
  using models::TextClassifier;
  pretrained<TextClassifier, TextModel>(module, "TextClassifier")
      .def_static(
          "with_new_head",
          [](const SourceOrName& source, const Texts& labels, Device device, DType dtype,
             models::ProblemType problem) {
            return TextClassifier::with_new_head(source_of(source), labels, {device, dtype},
                                                 problem);
          },
          "source"_a, "labels"_a, nb::kw_only(), "device"_a = "cpu", "dtype"_a = DType::f32,
          "problem"_a = models::ProblemType::single_label, NoGil())
      .def("classify", &TextClassifier::classify, "text"_a, "count"_a = 5, NoGil())
      .def("classify_batch", &TextClassifier::classify_batch, "texts"_a, "count"_a = 5, NoGil())
      .def("classify_pairs", &TextClassifier::classify_pairs, "pairs"_a, "count"_a = 5, NoGil())
      .def_prop_ro("labels", &TextClassifier::labels);
}

void bind_reranker(nb::module_& module) {
  using models::Ranked;
  using models::Reranker;
  nb::class_<Ranked>(module, "Ranked")
      .def_ro("index", &Ranked::index)
      .def_ro("score", &Ranked::score)
      .def("__repr__", [](const Ranked& self) {
        return nb::str("Ranked(index={}, score={:.4g})").format(self.index, self.score);
      });
  pretrained<Reranker, TextModel>(module, "Reranker")
      .def_static("with_new_head", with_own_labels<Reranker>, "source"_a, nb::kw_only(),
                  "device"_a = "cpu", "dtype"_a = DType::f32, NoGil())
      .def("score", &Reranker::score, "query"_a, "texts"_a, NoGil())
      .def("rerank", &Reranker::rerank, "query"_a, "texts"_a, NoGil());
}

void bind_tagger(nb::module_& module) {
  using models::Entity;
  using models::Tagger;
  nb::class_<Entity>(module, "Entity")
      .def_ro("label", &Entity::label)
      .def_ro("text", &Entity::text)
      .def_ro("begin", &Entity::begin)
      .def_ro("end", &Entity::end)
      .def_ro("score", &Entity::score)
      .def("__repr__", [](const Entity& self) {
        return nb::str("Entity(label={!r}, text={!r}, begin={}, end={}, score={:.4g})")
            .format(self.label, self.text, self.begin, self.end, self.score);
      });
  auto tagger = pretrained<Tagger, TextModel>(module, "Tagger");
  tagger
      .def_static(
          "with_new_head",
          [](const SourceOrName& source, const Texts& labels, Device device, DType dtype) {
            return Tagger::with_new_head(source_of(source), labels, {device, dtype});
          },
          "source"_a, "labels"_a, nb::kw_only(), "device"_a = "cpu", "dtype"_a = DType::f32,
          NoGil())
      .def_prop_ro("labels", &Tagger::labels);
  using Options = models::TagOptions;
  const Keywords options(Field{"aggregation", &Options::aggregation});
  options.define(
      tagger, "tag",
      +[](const Tagger& self, std::string_view text, const Options& given) {
        std::vector<Entity> entities = self.tag(text, given);
        count_characters<Entity>(entities, text);
        return entities;
      },
      "text"_a, nb::kw_only());
  options.define(
      tagger, "tag_batch",
      +[](const Tagger& self, const Texts& texts, const Options& given) {
        std::vector<std::vector<Entity>> entities = self.tag_batch(texts, given);
        for (std::size_t i = 0; i < texts.size(); ++i)
          count_characters<Entity>(entities[i], texts[i]);
        return entities;
      },
      "texts"_a, nb::kw_only());
}

void bind_answerer(nb::module_& module) {
  using models::Answer;
  using models::Answerer;
  nb::class_<Answer>(module, "Answer")
      .def_ro("text", &Answer::text)
      .def_ro("begin", &Answer::begin)
      .def_ro("end", &Answer::end)
      .def_ro("score", &Answer::score)
      .def("__repr__", [](const Answer& self) {
        return nb::str("Answer(text={!r}, begin={}, end={}, score={:.4g})")
            .format(self.text, self.begin, self.end, self.score);
      });
  auto answerer = pretrained<Answerer, TextModel>(module, "Answerer");
  answerer.def_static("with_new_head", with_own_labels<Answerer>, "source"_a, nb::kw_only(),
                      "device"_a = "cpu", "dtype"_a = DType::f32, NoGil());
  using Options = models::AnswerOptions;
  const Keywords options(Field{"max_answer_tokens", &Options::max_answer_tokens},
                         Field{"window", &Options::window}, Field{"overlap", &Options::overlap},
                         Field{"allow_no_answer", &Options::allow_no_answer});
  options.define(
      answerer, "answer",
      +[](const Answerer& self, std::string_view question, std::string_view context,
          const Options& given) {
        Answer answer = self.answer(question, context, given);
        count_characters<Answer>({&answer, 1}, context);
        return answer;
      },
      "question"_a, "context"_a, nb::kw_only());
  options.define(
      answerer, "answer_batch",
      +[](const Answerer& self, const std::vector<models::TextPair>& pairs, const Options& given) {
        std::vector<Answer> answers = self.answer_batch(pairs, given);
        for (std::size_t i = 0; i < pairs.size(); ++i)
          count_characters<Answer>({&answers[i], 1}, pairs[i].second);
        return answers;
      },
      "pairs"_a, nb::kw_only());
}

}  // namespace

void bind_text_tasks(nb::module_& module) {
  bind_text_model(module);
  bind_text_classifier(module);
  bind_reranker(module);
  bind_tagger(module);
  bind_answerer(module);
}

}  // namespace weft::python
