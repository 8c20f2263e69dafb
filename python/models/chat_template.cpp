// Chat templates, and the values that they take.

#include "models/characters.h"
#include "models/sections.h"

namespace weft::python {
namespace {

using models::ChatValue;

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

void bind_chat_template(nb::module_& module) {
  nb::class_<models::ChatTemplate> type(module, "ChatTemplate");
  type.def(nb::init<std::string_view>(), "source"_a, NoGil());
  define_render(type, "render", [](const models::RenderedChat& chat) { return chat.text; });
  define_render(type, "render_with_ranges", [](const models::RenderedChat& chat) {
    return std::pair(chat.text, in_characters(chat.plain_ranges, chat.text));
  });
}

}  // namespace weft::python
