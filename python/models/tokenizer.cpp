#include <nanobind/stl/map.h>

#include <weft/threads.h>

#include "models/characters.h"
#include "models/sections.h"

namespace weft::python {

template <>
inline constexpr auto choices<models::Truncation> =
    Choices{const_name("'longest_first', 'only_first', 'only_second'"),
            std::array{models::Truncation::longest_first, models::Truncation::only_first,
                       models::Truncation::only_second}};

template <>
inline constexpr auto choices<models::PaddingSide> =
    Choices{const_name("'right', 'left'"),
            std::array{models::PaddingSide::right, models::PaddingSide::left}};

}  // namespace weft::python

// NOLINTBEGIN(readability-identifier-naming): nanobind chooses these names.
template <>
struct nanobind::detail::type_caster<weft::models::Truncation>
    : weft::python::ChoiceCaster<weft::models::Truncation> {};

template <>
struct nanobind::detail::type_caster<weft::models::PaddingSide>
    : weft::python::ChoiceCaster<weft::models::PaddingSide> {};
// NOLINTEND(readability-identifier-naming)

namespace weft::python {
namespace {

using models::EncodeOptions;
using models::Encoding;
using models::Tokenizer;
using models::Tokens;

/// As an index, -1 would quietly mean the last item in Python.
std::vector<std::optional<std::int64_t>> with_none_for_added(const Tokens& numbers) {
  std::vector<std::optional<std::int64_t>> list;
  list.reserve(numbers.size());
  for (const std::int64_t number : numbers)
    list.push_back(number < 0 ? std::nullopt : std::optional(number));
  return list;
}

void bind_encoding(nb::module_& module) {
  nb::class_<Encoding>(module, "Encoding")
      .def_ro("ids", &Encoding::ids)
      .def_ro("type_ids", &Encoding::type_ids)
      .def_ro("offsets", &Encoding::offsets)
      .def_prop_ro("word_ids",
                   [](const Encoding& self) { return with_none_for_added(self.word_ids); })
      .def_prop_ro("sequence_ids",
                   [](const Encoding& self) { return with_none_for_added(self.sequence_ids); })
      .def_ro("is_truncated", &Encoding::is_truncated)
      .def_ro("overflowing", &Encoding::overflowing)
      .def("__len__", [](const Encoding& self) { return self.ids.size(); })
      .def("__repr__", [](const Encoding& self) {
        return nb::str("Encoding(ids={}, offsets={})").format(self.ids, self.offsets);
      });

  using models::PaddedBatch;
  nb::class_<PaddedBatch>(module, "PaddedBatch")
      .def_prop_ro("input_ids", [](const PaddedBatch& self) { return self.input_ids; })
      .def_prop_ro("token_type_ids", [](const PaddedBatch& self) { return self.token_type_ids; })
      .def_prop_ro("attention_mask", [](const PaddedBatch& self) { return self.attention_mask; });
}

EncodeOptions with_ranges_in_bytes(EncodeOptions options, std::string_view text) {
  options.plain_ranges = in_bytes(std::move(options.plain_ranges), text);
  return options;
}

void define_encoding_of_one(nb::class_<Tokenizer>& type) {
  const Field special = {"add_special_tokens", &EncodeOptions::add_special_tokens};
  const Field length = {"max_length", &EncodeOptions::max_length};
  const Field plain = {"plain_ranges", &EncodeOptions::plain_ranges};
  const Field stride = {"stride", &EncodeOptions::stride};
  Keywords(special, length, plain)
      .define(
          type, "encode",
          +[](const Tokenizer& self, std::string_view text, const EncodeOptions& options) {
            return self.encode(text, with_ranges_in_bytes(options, text));
          },
          "text"_a, nb::kw_only());
  Keywords(special, length, plain, stride)
      .define(
          type, "tokenize",
          +[](const Tokenizer& self, std::string_view text, const EncodeOptions& options) {
            Encoding encoding = self.tokenize(text, with_ranges_in_bytes(options, text));
            offsets_to_characters(encoding, text);
            return encoding;
          },
          "text"_a, nb::kw_only());
  Keywords(special, length, plain, Field{"truncation", &EncodeOptions::truncation}, stride)
      .define(
          type, "tokenize_pair",
          +[](const Tokenizer& self, std::string_view first, std::string_view second,
              const EncodeOptions& options) {
            Encoding encoding =
                self.tokenize_pair(first, second, with_ranges_in_bytes(options, first));
            offsets_to_characters(encoding, first, second);
            return encoding;
          },
          "first"_a, "second"_a, nb::kw_only());
}

void define_encoding_of_many(nb::class_<Tokenizer>& type) {
  using Strings = std::vector<std::string>;
  constexpr std::int64_t grain = 64;
  const Field special = {"add_special_tokens", &EncodeOptions::add_special_tokens};
  const Field length = {"max_length", &EncodeOptions::max_length};
  const Field stride = {"stride", &EncodeOptions::stride};
  Keywords(special, length)
      .define(
          type, "encode_batch",
          +[](const Tokenizer& self, const Strings& texts, const EncodeOptions& options) {
            return self.encode_batch(texts, options);
          },
          "texts"_a, nb::kw_only());
  Keywords(special, length, stride)
      .define(
          type, "tokenize_batch",
          +[](const Tokenizer& self, const Strings& texts, const EncodeOptions& options) {
            std::vector<Encoding> all = self.tokenize_batch(texts, options);
            parallel_for(std::ssize(all), grain, [&](std::int64_t begin, std::int64_t end) {
              for (std::int64_t i = begin; i < end; ++i) offsets_to_characters(all[i], texts[i]);
            });
            return all;
          },
          "texts"_a, nb::kw_only());
  Keywords(special, length, Field{"truncation", &EncodeOptions::truncation}, stride)
      .define(
          type, "tokenize_pairs",
          +[](const Tokenizer& self, const std::vector<models::TextPair>& pairs,
              const EncodeOptions& options) {
            std::vector<Encoding> all = self.tokenize_pairs(pairs, options);
            parallel_for(std::ssize(all), grain, [&](std::int64_t begin, std::int64_t end) {
              for (std::int64_t i = begin; i < end; ++i)
                offsets_to_characters(all[i], pairs[i].first, pairs[i].second);
            });
            return all;
          },
          "pairs"_a, nb::kw_only());

  using models::PaddingOptions;
  Keywords(Field{"length", &PaddingOptions::length},
           Field{"multiple_of", &PaddingOptions::multiple_of}, Field{"side", &PaddingOptions::side},
           Field{"pad_id", &PaddingOptions::pad_id})
      .define(
          type, "pad",
          +[](const Tokenizer& self, const std::vector<Encoding>& encodings,
              const PaddingOptions& options) { return self.pad(encodings, options); },
          "encodings"_a, nb::kw_only());
}

}  // namespace

void bind_tokenizer(nb::module_& module) {
  bind_encoding(module);
  nb::class_<Tokenizer> type(module, "Tokenizer");
  type.def(
          "__init__",
          [](Tokenizer* self, const SourceOrName& source) {
            new (self) Tokenizer(source_of(source));
          },
          "source"_a, NoGil())
      .def_static("from_json", &Tokenizer::from_json, "json"_a, NoGil())
      .def_static(
          "from_sentencepiece",
          [](const nb::bytes& model) {
            const std::string_view content(model.c_str(), model.size());
            const ReleasedGil no_gil;
            return Tokenizer::from_sentencepiece(content);
          },
          "model"_a)
      .def(
          "decode",
          [](const Tokenizer& self, const Tokens& tokens, bool skip_special_tokens) {
            return self.decode(tokens, {skip_special_tokens});
          },
          "tokens"_a, nb::kw_only(), "skip_special_tokens"_a = false, NoGil())
      .def_prop_ro("vocabulary_size", &Tokenizer::vocabulary_size)
      .def_prop_ro("model_max_length", &Tokenizer::model_max_length)
      .def("token_to_id", &Tokenizer::token_to_id, "token"_a)
      .def("id_to_token", &Tokenizer::id_to_token, "id"_a)
      .def("named_tokens", &Tokenizer::named_tokens)
      .def("chat_template", &Tokenizer::chat_template, "name"_a = "default");
  define_encoding_of_one(type);
  define_encoding_of_many(type);

  // Its steps are short, and the GIL keeps threads from taking them at once.
  using models::TextStream;
  nb::class_<TextStream>(module, "TextStream")
      .def(
          "__init__",
          [](TextStream* self, const Tokenizer& tokenizer, const Tokens& prompt,
             bool skip_special_tokens) {
            new (self) TextStream(tokenizer, prompt, {skip_special_tokens});
          },
          "tokenizer"_a, "prompt"_a = nb::tuple(), nb::kw_only(), "skip_special_tokens"_a = false)
      .def("put", &TextStream::put, "token"_a)
      .def("finish", &TextStream::finish);
}

}  // namespace weft::python
