// Tokenizers and chat templates. A range of a text counts characters here, as Python's slices do.

#include <nanobind/stl/map.h>

#include <algorithm>

#include "models/sections.h"

namespace weft::python {
namespace {

using models::ChatValue;
using models::Tokenizer;
using models::Tokens;
using TextRanges = std::vector<std::pair<std::size_t, std::size_t>>;

/// The offset of each character's first byte, and then the text's size.
std::vector<std::size_t> character_offsets(std::string_view text) {
  std::vector<std::size_t> offsets;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if ((text[at] & 0xC0) != 0x80) offsets.push_back(at);
  }
  offsets.push_back(text.size());
  return offsets;
}

TextRanges in_bytes(TextRanges ranges, std::string_view text) {
  if (ranges.empty()) return ranges;
  const std::vector<std::size_t> offsets = character_offsets(text);
  for (auto& [begin, end] : ranges) {
    if (std::max(begin, end) >= offsets.size()) {
      throw Error(ErrorKind::argument, "plain_ranges leaves a text of " +
                                           std::to_string(offsets.size() - 1) + " characters");
    }
    begin = offsets[begin];
    end = offsets[end];
  }
  return ranges;
}

TextRanges in_characters(TextRanges ranges, std::string_view text) {
  const std::vector<std::size_t> offsets = character_offsets(text);
  for (auto& [begin, end] : ranges) {
    begin = std::ranges::lower_bound(offsets, begin) - offsets.begin();
    end = std::ranges::lower_bound(offsets, end) - offsets.begin();
  }
  return ranges;
}

std::string utf8_of(nb::handle text) {
  Py_ssize_t size = 0;
  const char* bytes = PyUnicode_AsUTF8AndSize(text.ptr(), &size);
  if (!bytes) throw nb::python_error();
  return {bytes, static_cast<std::size_t>(size)};
}

ChatValue nested_chat_value_in(nb::handle object, int depth) {
  PyObject* pointer = object.ptr();
  if (object.is_none()) return {};
  if (PyBool_Check(pointer)) return pointer == Py_True;
  if (PyFloat_Check(pointer)) return PyFloat_AsDouble(pointer);
  if (PyUnicode_Check(pointer)) return utf8_of(object);
  if (PyLong_Check(pointer)) {
    const long long number = PyLong_AsLongLong(pointer);
    if (PyErr_Occurred()) throw nb::python_error();
    return number;
  }
  // This also ends a list that holds itself.
  if (depth >= ChatValue::max_depth) {
    throw Error(ErrorKind::argument, "a chat's lists and dicts may nest only " +
                                         std::to_string(ChatValue::max_depth) + " deep");
  }
  if (PyList_Check(pointer) || PyTuple_Check(pointer)) {
    ChatValue::List items;
    for (const nb::handle item : object) items.push_back(nested_chat_value_in(item, depth + 1));
    return ChatValue::list(std::move(items));
  }
  if (!PyDict_Check(pointer)) fail_type("None, a bool, a number, a str, a list or a dict", object);
  ChatValue::Dict members;
  for (const auto& [key, member] : nb::borrow<nb::dict>(object)) {
    if (!PyUnicode_Check(key.ptr())) fail_type("a str as a dict's key", key);
    members.emplace_back(utf8_of(key), nested_chat_value_in(member, depth + 1));
  }
  return ChatValue::dict(std::move(members));
}

/// Defines a method of templates, which gives what `result_of` makes of the rendered chat.
template <class ResultOf>
void define_render(nb::class_<models::ChatTemplate>& type, const char* name, ResultOf result_of) {
  using Limit = std::optional<std::int64_t>;
  type.def(
      name,
      [result_of](const models::ChatTemplate& self, const nb::iterable& messages,
                  bool add_generation_prompt, bool continue_final_message, nb::handle tools,
                  std::optional<std::time_t> now, Limit max_steps, Limit max_memory,
                  const nb::kwargs& variables) {
        const std::vector<models::ChatMessage> turns = messages_in(messages);
        models::RenderOptions options = {add_generation_prompt, continue_final_message};
        options.tools = chat_value_in(tools);
        options.variables = chat_value_in(variables).as_dict();
        options.now = now;
        options.max_steps = max_steps;
        options.max_memory = max_memory;
        const ReleasedGil no_gil;
        return result_of(self.render_with_ranges(turns, options));
      },
      "messages"_a, nb::kw_only(), "add_generation_prompt"_a = false,
      "continue_final_message"_a = false, "tools"_a = nb::none(), "now"_a = nb::none(),
      "max_steps"_a = nb::none(), "max_memory"_a = nb::none(), "variables"_a);
}

}  // namespace

ChatValue chat_value_in(nb::handle object) { return nested_chat_value_in(object, 0); }

nb::object python_value_of(const ChatValue& value) {
  switch (value.kind()) {
    case ChatValue::Kind::none:
      return nb::none();
    case ChatValue::Kind::boolean:
      return nb::bool_(value.as_bool());
    case ChatValue::Kind::integer:
      return nb::int_(value.as_integer());
    case ChatValue::Kind::real:
      return nb::float_(value.as_double());
    case ChatValue::Kind::string:
      return nb::cast(value.as_string());
    case ChatValue::Kind::list:
      return nb::cast(value.as_list());
    case ChatValue::Kind::dict:
      break;
  }
  nb::dict members;
  for (const auto& [key, member] : value.as_dict()) members[nb::cast(key)] = member;
  return members;
}

std::vector<models::ChatMessage> messages_in(nb::handle messages) {
  std::vector<models::ChatMessage> turns;
  for (const nb::handle message : messages) {
    if (!PyDict_Check(message.ptr())) fail_type("a dict as each message", message);
    turns.emplace_back(chat_value_in(message));
  }
  return turns;
}

void bind_tokenizer(nb::module_& module) {
  nb::class_<Tokenizer>(module, "Tokenizer")
      .def(
          "__init__",
          [](Tokenizer* self, const SourceOrName& source) {
            new (self) Tokenizer(source_of(source));
          },
          "source"_a, NoGil())
      .def_static("from_json", &Tokenizer::from_json, "json"_a, NoGil())
      .def(
          "encode",
          [](const Tokenizer& self, std::string_view text, bool add_special_tokens,
             std::optional<std::int64_t> max_length, const TextRanges& plain_ranges) {
            return self.encode(text,
                               {add_special_tokens, max_length, in_bytes(plain_ranges, text)});
          },
          "text"_a, nb::kw_only(), "add_special_tokens"_a = true, "max_length"_a = nb::none(),
          "plain_ranges"_a = nb::tuple(), NoGil())
      .def(
          "decode",
          [](const Tokenizer& self, const Tokens& tokens, bool skip_special_tokens) {
            return self.decode(tokens, {skip_special_tokens});
          },
          "tokens"_a, nb::kw_only(), "skip_special_tokens"_a = false, NoGil())
      .def_prop_ro("vocabulary_size", &Tokenizer::vocabulary_size)
      .def("token_to_id", &Tokenizer::token_to_id, "token"_a)
      .def("id_to_token", &Tokenizer::id_to_token, "id"_a)
      .def("named_tokens", &Tokenizer::named_tokens)
      .def("chat_template", &Tokenizer::chat_template, "name"_a = "default");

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

void bind_chat_template(nb::module_& module) {
  nb::class_<models::ChatTemplate> type(module, "ChatTemplate");
  type.def(nb::init<std::string_view>(), "source"_a, NoGil());
  define_render(type, "render", [](const models::RenderedChat& chat) { return chat.text; });
  define_render(type, "render_with_ranges", [](const models::RenderedChat& chat) {
    return std::pair(chat.text, in_characters(chat.plain_ranges, chat.text));
  });
}

}  // namespace weft::python
