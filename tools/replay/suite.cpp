#include "suite.h"

#include <cerrno>
#include <cstdint>
#include <fstream>
#include <iterator>
#include <limits>
#include <set>
#include <stdexcept>
#include <system_error>

#include <weft/error.h>
#include <weft/json.h>

namespace replay {
namespace {

namespace json = weft::json;

const json::Array& list_at(const json::Value& object, const std::string& key) {
  const json::Value* found = object.find(key);
  if (!found || !found->is_array()) {
    throw std::invalid_argument("'" + key + "' must be a list");
  }
  return found->as_array();
}

const std::string& text_at(const json::Value& object, const std::string& key) {
  const json::Value* found = object.find(key);
  if (!found || !found->is_string()) {
    throw std::invalid_argument("'" + key + "' must be a string");
  }
  return found->as_string();
}

std::vector<std::string> names_at(const json::Value& object, const std::string& key) {
  std::vector<std::string> names;
  for (const json::Value& name : list_at(object, key)) {
    if (!name.is_string()) throw std::invalid_argument("'" + key + "' must hold only names");
    names.push_back(name.as_string());
  }
  return names;
}

std::optional<weft::Scalar> parse_number(const json::Value& value) {
  if (value.is_bool()) return value.as_bool();
  if (value.is_integer()) return value.as_integer();
  if (value.is_number()) return value.as_double();
  if (!value.is_string()) return std::nullopt;
  const std::string& text = value.as_string();
  if (text == "inf") return std::numeric_limits<double>::infinity();
  if (text == "-inf") return -std::numeric_limits<double>::infinity();
  if (text == "nan") return std::numeric_limits<double>::quiet_NaN();
  return std::nullopt;
}

/// Turns one case into a program, giving each named tensor a slot.
class CaseParser {
 public:
  Case parse(const json::Value& source) {
    std::vector<Input> inputs;
    for (const char* key : {"inputs", "constants"}) {
      for (const std::string& name : names_at(source, key)) {
        define(name);
        inputs.push_back({.name = name, .is_constant = key == std::string_view("constants")});
      }
    }
    for (const std::string& name : names_at(source, "requires_grad")) {
      inputs[find(name).position].requires_grad = true;
    }
    std::vector<Step> steps;
    for (const json::Value& step : list_at(source, "steps")) steps.push_back(parse_step(step));

    const std::vector<std::string> names = names_at(source, "outputs");
    std::vector<Slot> outputs;
    outputs.reserve(names.size());
    for (const std::string& name : names) outputs.push_back(find(name));
    return {inputs, names, Program(std::move(steps), std::move(outputs), slot_count_)};
  }

 private:
  Slot define(const std::string& name) { return slots_[name] = Slot{slot_count_++}; }

  Slot find(const std::string& name) const {
    const auto found = slots_.find(name);
    if (found == slots_.end()) throw std::invalid_argument("no tensor is named '" + name + "'");
    return found->second;
  }

  Step parse_step(const json::Value& source) {
    const std::string& name = text_at(source, "op");
    Step step;
    step.operation = find_operation(name);
    if (!step.operation) {
      throw weft::Error(weft::ErrorKind::unsupported, "there is no op named '" + name + "'");
    }
    for (const json::Value& value : list_at(source, "args")) {
      step.arguments.push_back(parse_argument(value));
    }
    if (step.arguments.size() != step.operation->argument_count) {
      throw std::invalid_argument(name + " takes " +
                                  std::to_string(step.operation->argument_count) +
                                  " arguments, and not " + std::to_string(step.arguments.size()));
    }
    for (const std::string& result : names_at(source, "out")) {
      step.results.push_back(define(result));
    }
    return step;
  }

  std::optional<Slot> parse_tensor(const json::Value& value) const {
    if (!value.is_string() || !value.as_string().starts_with('%')) return std::nullopt;
    return find(value.as_string().substr(1));
  }

  Item parse_item(const json::Value& value) const {
    if (const auto number = parse_number(value)) return *number;
    if (const auto slot = parse_tensor(value)) return *slot;
    throw std::invalid_argument("a list in 'args' may hold only numbers and tensors");
  }

  Argument parse_argument(const json::Value& value) const {
    if (value.is_null()) return {};
    if (const auto number = parse_number(value)) return *number;
    if (const auto slot = parse_tensor(value)) return *slot;
    if (value.is_string()) return value.as_string();
    if (!value.is_array()) throw std::invalid_argument("an object cannot be an argument");
    std::vector<Item> items;
    for (const json::Value& item : value.as_array()) items.push_back(parse_item(item));
    return items;
  }

  std::map<std::string, Slot> slots_;
  std::size_t slot_count_ = 0;
};

std::variant<Case, Failure> parse_case(const json::Value& source) {
  try {
    return CaseParser().parse(source);
  } catch (const weft::Error& error) {
    return Failure{.unsupported = true, .message = error.what()};
  } catch (const std::invalid_argument& fault) {
    return Failure{.message = std::string("malformed case: ") + fault.what()};
  }
}

std::vector<SuiteEntry> parse_suite(const json::Value& source) {
  if (!source.is_array()) throw std::invalid_argument("a suite must be a list of cases");
  std::vector<SuiteEntry> entries;
  std::set<std::string> ids;
  for (const json::Value& item : source.as_array()) {
    const std::string& id = text_at(item, "id");
    if (!ids.insert(id).second) throw std::invalid_argument("two cases have the id '" + id + "'");
    entries.push_back({id, parse_case(item)});
  }
  return entries;
}

json::Value describe(const Outcome& outcome) {
  json::Object entry;
  if (const auto* failure = std::get_if<Failure>(&outcome)) {
    entry[failure->unsupported ? "unsupported" : "error"] = json::Value(failure->message);
  } else if (const std::optional<double> seconds = std::get<Success>(outcome).seconds) {
    entry["seconds"] = json::Value(*seconds);
  }
  return json::Value(std::move(entry));
}

}  // namespace

std::vector<SuiteEntry> read_suite(const std::string& path) {
  std::ifstream file(path);
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot read " + path);
  try {
    return parse_suite(json::parse(std::string(std::istreambuf_iterator<char>(file), {}), "it"));
  } catch (const std::exception& fault) {
    throw std::runtime_error(path + ": " + fault.what());
  }
}

void write_report(const std::string& path, const std::map<std::string, Outcome>& outcomes) {
  std::ofstream file(path);
  file << '{';
  const char* separator = "\n ";
  for (const auto& [id, outcome] : outcomes) {
    file << separator << json::quote(id) << ": " << describe(outcome).dump();
    separator = ",\n ";
  }
  file << "\n}\n";
  file.close();
  if (!file) throw std::system_error(errno, std::generic_category(), "cannot write " + path);
}

}  // namespace replay
