// Sampling, the models' ways to generate, and chats.

#include "collector/kept_objects.h"
#include "models/pretrained.h"
#include "models/sections.h"

namespace weft::python {
namespace {

using models::ChatValue;
using models::Decoder;
using models::Tokens;

/// The members of all kinds of options for generating, side by side.
struct GenerateKeywords {
  std::int64_t max_tokens = models::GenerateOptions().max_tokens;
  std::optional<std::int64_t> optional_max_tokens;
  double temperature = 0;
  std::int64_t top_k = 0;
  double top_p = 1;
  double min_p = 0;
  std::optional<Generator> generator;
  std::optional<double> repetition_penalty;
  std::optional<Tokens> stop_tokens;
  std::optional<std::vector<std::string>> stop_strings;
  std::optional<std::int64_t> logprobs;
  std::optional<models::Tokenizer> tokenizer;
  bool skip_special_tokens = true;
  std::optional<Callback> on_token;
  std::optional<Callback> on_text;
  std::optional<Callback> mask_logits;
  ChatValue variables;
  std::optional<std::int64_t> beams;
  std::optional<double> length_penalty;
  std::optional<models::EarlyStopping> early_stopping;
  std::optional<std::int64_t> min_tokens;
  std::optional<std::int64_t> no_repeat_ngram_size;
  bool truncate = false;
};

models::SamplingOptions sampling_in(const GenerateKeywords& given) {
  return {given.temperature, given.top_k, given.top_p, given.generator, given.min_p};
}

models::TokenSearchOptions search_in(const GenerateKeywords& given) {
  return {given.beams, given.length_penalty, given.early_stopping, given.min_tokens,
          given.no_repeat_ngram_size};
}

/// A function that returns nothing, as `print` does, means to go on.
template <class Argument>
std::function<bool(Argument)> listener_for(const std::optional<Callback>& callback) {
  if (!callback) return {};
  return [function = callback->function](Argument argument) {
    const HeldGil gil;
    const nb::object result = (*function)(argument);
    const int truth = result.is_none() ? 1 : PyObject_IsTrue(result.ptr());
    if (truth < 0) throw nb::python_error();
    return truth != 0;
  };
}

/// A function that returns nothing has changed the logits in place.
models::LogitsMask mask_for(const std::optional<Callback>& callback) {
  if (!callback) return {};
  return [function = callback->function](const Tokens& generated, const Tensor& logits) {
    const HeldGil gil;
    const nb::object result = (*function)(generated, logits);
    if (result.is_none()) return logits;
    if (!nb::isinstance<Tensor>(result)) fail_type("a tensor or None from mask_logits", result);
    return nb::cast<Tensor>(result);
  };
}

/// With the members that `GenerateOptions`, `ReplyOptions` and `TextToTextOptions` share.
template <class Options>
Options shared_options_in(const GenerateKeywords& given) {
  Options options;
  options.sampling = sampling_in(given);
  options.repetition_penalty = given.repetition_penalty;
  options.stop_strings = given.stop_strings;
  options.logprobs = given.logprobs;
  options.skip_special_tokens = given.skip_special_tokens;
  options.on_token = listener_for<std::int64_t>(given.on_token);
  options.on_text = listener_for<std::string_view>(given.on_text);
  options.mask_logits = mask_for(given.mask_logits);
  return options;
}

models::GenerateOptions generate_options_in(const GenerateKeywords& given) {
  auto options = shared_options_in<models::GenerateOptions>(given);
  options.max_tokens = given.max_tokens;
  options.stop_tokens = given.stop_tokens;
  options.tokenizer = given.tokenizer;
  options.search = search_in(given);
  return options;
}

models::TextToTextOptions text_to_text_options_in(const GenerateKeywords& given) {
  auto options = shared_options_in<models::TextToTextOptions>(given);
  options.max_tokens = given.optional_max_tokens;
  options.search = search_in(given);
  options.truncate = given.truncate;
  return options;
}

ChatValue::Dict variables_in(const ChatValue& given) {
  return given.kind() == ChatValue::Kind::none ? ChatValue::Dict() : given.as_dict();
}

models::ReplyOptions reply_options_in(const GenerateKeywords& given) {
  auto options = shared_options_in<models::ReplyOptions>(given);
  options.max_tokens = given.optional_max_tokens;
  options.variables = variables_in(given.variables);
  return options;
}

template <class... More>
auto sampling_keywords(More... more) {
  using K = GenerateKeywords;
  return Keywords(Field{"temperature", &K::temperature}, Field{"top_k", &K::top_k},
                  Field{"top_p", &K::top_p}, Field{"min_p", &K::min_p},
                  Field{"generator", &K::generator}, more...);
}

template <class... More>
auto shared_keywords(More... more) {
  using K = GenerateKeywords;
  return sampling_keywords(more..., Field{"repetition_penalty", &K::repetition_penalty},
                           Field{"stop_strings", &K::stop_strings}, Field{"logprobs", &K::logprobs},
                           Field{"skip_special_tokens", &K::skip_special_tokens},
                           Field{"on_token", &K::on_token}, Field{"on_text", &K::on_text},
                           Field{"mask_logits", &K::mask_logits});
}

template <class... More>
auto search_keywords(More... more) {
  using K = GenerateKeywords;
  return shared_keywords(
      more..., Field{"beams", &K::beams}, Field{"length_penalty", &K::length_penalty},
      Field{"early_stopping", &K::early_stopping}, Field{"min_tokens", &K::min_tokens},
      Field{"no_repeat_ngram_size", &K::no_repeat_ngram_size});
}

void bind_result(nb::module_& module) {
  using models::GenerateResult;
  using models::TokenLogprob;
  nb::class_<TokenLogprob>(module, "TokenLogprob")
      .def_ro("token", &TokenLogprob::token)
      .def_ro("logprob", &TokenLogprob::logprob);
  nb::class_<GenerateResult>(module, "GenerateResult")
      .def_ro("tokens", &GenerateResult::tokens)
      .def_ro("text", &GenerateResult::text)
      .def_ro("finish_reason", &GenerateResult::finish_reason)
      .def_ro("logprobs", &GenerateResult::logprobs)
      .def_ro("top_logprobs", &GenerateResult::top_logprobs)
      .def_ro("prompt_tokens", &GenerateResult::prompt_tokens)
      .def_ro("cached_tokens", &GenerateResult::cached_tokens);
}

void bind_completing(nb::module_& module) {
  using K = GenerateKeywords;
  using Request = models::GenerateRequest;
  const auto keywords =
      search_keywords(Field{"max_tokens", &K::max_tokens}, Field{"stop_tokens", &K::stop_tokens},
                      Field{"tokenizer", &K::tokenizer});
  nb::class_<Request> request(module, "GenerateRequest");
  keywords.define(
      request, "__init__",
      +[](Request* self, const Tokens& prompt, const K& given) {
        new (self) Request{prompt, generate_options_in(given)};
      },
      "prompt"_a);

  auto decoder = nb::borrow<nb::class_<Decoder>>(nb::type<Decoder>());
  keywords.define(
      decoder, "generate",
      +[](const Decoder& self, const Tokens& prompt, const K& given) {
        return self.generate(prompt, generate_options_in(given));
      },
      "prompt"_a);
  keywords.define(
      decoder, "complete",
      +[](const Decoder& self, const Tokens& prompt, const K& given) {
        return self.complete(prompt, generate_options_in(given));
      },
      "prompt"_a);
  decoder.def("complete_batch", &Decoder::complete_batch, "requests"_a, NoGil());
}

void bind_text_to_text(nb::module_& module) {
  using K = GenerateKeywords;
  using models::TextToText;
  auto model = pretrained<TextToText, models::EncoderDecoder>(module, "TextToText");
  model.def("truncates", &TextToText::truncates, "text"_a, NoGil())
      .def_prop_ro("max_length", &TextToText::max_length);
  const auto keywords = search_keywords(Field{"max_tokens", &K::optional_max_tokens},
                                        Field{"truncate", &K::truncate});
  keywords.define(
      model, "generate",
      +[](const TextToText& self, const std::string& text, const K& given) {
        return self.generate(text, text_to_text_options_in(given));
      },
      "text"_a);
  keywords.define(
      model, "complete",
      +[](const TextToText& self, const std::string& text, const K& given) {
        return self.complete(text, text_to_text_options_in(given));
      },
      "text"_a);
  keywords.define(
      model, "complete_batch",
      +[](const TextToText& self, const std::vector<std::string>& texts, const K& given) {
        return self.complete_batch(texts, text_to_text_options_in(given));
      },
      "texts"_a);
}

void bind_chat(nb::module_& module) {
  using K = GenerateKeywords;
  using Chat = Exclusive<models::Chat>;
  using Text = std::optional<std::string>;
  nb::class_<Chat> chat(module, "Chat", keeps_objects());
  const auto options_of = [](const Text& system, std::optional<std::int64_t> context,
                             nb::handle tools, nb::handle variables, const Text& chat_template) {
    return models::ChatOptions{system, context, chat_value_in(tools),
                               variables_in(chat_value_in(variables)), chat_template};
  };
  chat.def(
      "__init__",
      [options_of](Chat* self, const SourceOrName& source, const Text& system,
                   std::optional<std::int64_t> context, nb::handle tools, nb::handle variables,
                   const Text& chat_template, Device device, DType dtype) {
        const auto options = options_of(system, context, tools, variables, chat_template);
        const ReleasedGil no_gil;
        new (self) Chat(source_of(source), options, models::ModelOptions{device, dtype});
      },
      "source"_a, nb::kw_only(), "system"_a = nb::none(), "context"_a = nb::none(),
      "tools"_a = nb::none(), "variables"_a = nb::none(), "chat_template"_a = nb::none(),
      "device"_a = "cpu", "dtype"_a = DType::f32);
  chat.def(
      "__init__",
      [options_of](nb::pointer_and_handle<Chat> self, nb::pointer_and_handle<Decoder> decoder,
                   const models::Tokenizer& tokenizer, const Text& system,
                   std::optional<std::int64_t> context, nb::handle tools, nb::handle variables,
                   const Text& chat_template) {
        const auto options = options_of(system, context, tools, variables, chat_template);
        // The decoder's Python object keeps its adapters alive.
        keep_with(self.h, share(nb::borrow(decoder.h)));
        const ReleasedGil no_gil;
        new (self.p) Chat(*decoder.p, tokenizer, options);
      },
      "decoder"_a, "tokenizer"_a, nb::kw_only(), "system"_a = nb::none(), "context"_a = nb::none(),
      "tools"_a = nb::none(), "variables"_a = nb::none(), "chat_template"_a = nb::none());

  const auto keywords = shared_keywords(Field{"max_tokens", &K::optional_max_tokens},
                                        Field{"variables", &K::variables});
  keywords.define(
      chat, "send",
      +[](Chat& self, const std::string& text, const K& given) {
        return self->send(text, reply_options_in(given));
      },
      "text"_a);
  keywords.define(
      chat, "reply",
      +[](Chat& self, const K& given) { return self->reply(reply_options_in(given)); });

  chat.def("clear", [](Chat& self) { self->clear(); })
      .def_prop_ro("context_length", [](Chat& self) { return self->context_length(); })
      // A list would let `messages.append(...)` change only the copy, in silence.
      .def_prop_rw(
          "messages",
          [](Chat& self) {
            nb::list items;
            for (const models::ChatMessage& message : std::vector(self->messages()))
              items.append(message.value());
            return nb::tuple(items);
          },
          [](Chat& self, const nb::iterable& messages) {
            self->messages() = messages_in(messages);
          },
          nb::for_getter(nb::sig("def messages(self, /) -> tuple[dict[str, typing.Any], ...]")));
}

}  // namespace

void bind_generation(nb::module_& module) {
  sampling_keywords().define(
      module, "sample",
      +[](const Tensor& logits, const GenerateKeywords& given) {
        return models::sample(logits, sampling_in(given));
      },
      "logits"_a);
  bind_result(module);
  bind_completing(module);
  bind_text_to_text(module);
  bind_chat(module);
}

}  // namespace weft::python
