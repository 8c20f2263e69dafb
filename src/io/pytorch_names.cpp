#include "io/pytorch_names.h"

#include <algorithm>
#include <unordered_set>

#include "io/damage.h"

namespace weft::pytorch {
namespace {

using pickle::Id;
using pickle::Value;
using Kind = Value::Kind;

/// For the names of skipped values together. Those past it get one note between them.
constexpr std::size_t max_skipped_bytes = 10'000'000;

/// For each value, whether a tensor can be reached from it.
std::vector<bool> find_holders(const pickle::Pickle& pickle) {
  std::vector<std::pair<Id, Id>> holders;  // A value, and one that refers to it.
  std::vector<Id> pending;
  for (Id id = 0; id < pickle.values.size(); ++id) {
    const Value& value = pickle[id];
    for (const Id item : value.items) holders.emplace_back(item, id);
    if (value.attributes) holders.emplace_back(*value.attributes, id);
    if (value.kind == Kind::call) holders.emplace_back(value.arguments, id);
    if (is_tensor(pickle, value)) pending.push_back(id);
  }
  std::ranges::sort(holders);
  std::vector<bool> holds(pickle.values.size());
  while (!pending.empty()) {
    const Id id = pending.back();
    pending.pop_back();
    if (holds[id]) continue;
    holds[id] = true;
    for (auto at = std::ranges::lower_bound(holders, std::pair(id, Id()));
         at != holders.end() && at->first == id; ++at) {
      pending.push_back(at->second);
    }
  }
  return holds;
}

class Walker {
 public:
  Walker(const pickle::Pickle& pickle, const Storages& storages)
      : pickle_(pickle), storages_(storages), holds_tensor_(find_holders(pickle)) {}

  Listing run() {
    walk(pickle_.root);
    const Value& root = pickle_[pickle_.root];
    if (listing_.entries.empty() && root.kind == Kind::call && !is_from(root, "collections")) {
      refuse("it holds a pickled {:.200?} without tensors; save a state_dict() instead",
             pickle_[root.callee].text);
    }
    return std::move(listing_);
  }

 private:
  /// A step on the way to a value. An item of a list has no key.
  struct Step {
    const Value* key;
    std::size_t position;
  };

  /// A value that many others refer to is walked for each, which can take exponential time.
  void count_visits(std::size_t count) {
    if ((visits_ += count) > 4 * pickle::max_values)
      refuse("it expands to more than {} values", 4 * pickle::max_values);
  }

  bool is_from(const Value& value, std::string_view package) const {
    return value.kind == Kind::call && pickle_[value.callee].module.starts_with(package);
  }

  /// Calls `visit(key, item)` for each item, with the step to it taken. `key` is its text.
  template <class Visit>
  void for_each_item(const Value& container, const Visit& visit) {
    count_visits(container.items.size());
    const std::size_t stride = container.has_keys ? 2 : 1;
    for (std::size_t i = 0; i < container.items.size(); i += stride) {
      const Value* key = container.has_keys ? &pickle_[container.items[i]] : nullptr;
      steps_.push_back({key, i / stride});
      visit(key ? key->text : std::string_view(), container.items[i + stride - 1]);
      steps_.pop_back();
    }
  }

  const Value* attribute(const Value& object, std::string_view name) {
    const Value* found = nullptr;
    if (!object.attributes) return found;
    for_each_item(pickle_[*object.attributes], [&](std::string_view key, Id item) {
      if (key == name) found = &pickle_[item];
    });
    return found;
  }

  bool is_list_of_scalars(const Value& value) {
    count_visits(value.items.size());
    return !value.has_keys && std::ranges::all_of(value.items, [&](Id item) {
      return pickle_[item].kind != Kind::container && pickle_[item].kind != Kind::call;
    });
  }

  void walk(Id id) {
    const Value& value = pickle_[id];
    if (is_tensor(pickle_, value)) return add_tensor(value);
    if (value.kind == Kind::container && value.items.empty()) return;
    if (value.kind != Kind::container && value.kind != Kind::call) return skip("not a tensor");
    if (value.kind == Kind::container && is_list_of_scalars(value)) return skip("a list");
    // Objects without tensors, such as a run's settings, may be too tangled to walk.
    if (value.kind == Kind::call && !holds_tensor_[id] && value.items.empty())
      return skip(is_from(value, "numpy") ? "a NumPy value" : "a Python object");

    if (std::ranges::find(path_, id) != path_.end()) return;
    if (path_.size() == max_nesting) refuse("it nests more than {} levels deep", max_nesting);
    path_.push_back(id);
    if (attribute(value, "_parameters") && attribute(value, "_modules")) {
      walk_module(value);
    } else {
      for_each_item(value, [&](std::string_view, Id item) { walk(item); });
      if (value.kind == Kind::call && holds_tensor_[value.arguments]) walk(value.arguments);
      if (value.attributes && holds_tensor_[*value.attributes]) walk(*value.attributes);
    }
    path_.pop_back();
  }

  std::unordered_set<std::string_view> non_persistent_buffers(const Value& module) {
    std::unordered_set<std::string_view> names;
    const Value* set = attribute(module, "_non_persistent_buffers_set");
    if (!set) return names;
    // Before protocol 4, a set is pickled as a call with a list.
    if (set->kind == Kind::call && !pickle_[set->arguments].items.empty())
      set = &pickle_[pickle_[set->arguments].items[0]];
    for_each_item(*set, [&](std::string_view, Id item) { names.insert(pickle_[item].text); });
    return names;
  }

  /// Gives the entries of a torch.nn.Module's state dict.
  void walk_module(const Value& module) {
    if (module_depth_++ == 0) skip("the classes and settings of a module");
    const std::unordered_set<std::string_view> non_persistent = non_persistent_buffers(module);
    for (const std::string_view part : {"_parameters", "_buffers", "_modules"}) {
      const Value* members = attribute(module, part);
      if (!members) continue;
      for_each_item(*members, [&](std::string_view name, Id item) {
        if (!holds_tensor_[item]) return;
        if (part == "_buffers" && non_persistent.contains(name))
          return skip("a buffer that is not in its module's state dict");
        walk(item);
      });
    }
    for_each_item(pickle_[*module.attributes], [&](std::string_view name, Id item) {
      if (name == "_parameters" || name == "_buffers" || name == "_modules") return;
      if (holds_tensor_[item] || is_from(pickle_[item], "numpy"))
        skip("an attribute that is not in its module's state dict");
    });
    --module_depth_;
  }

  /// A key that is neither text nor an integer gives way to its position, marked so that it
  /// cannot pass for another key. The name is cut off once it is longer than `limit`.
  std::string current_name(std::size_t limit) const {
    std::string name;
    for (std::size_t i = 0; i < steps_.size() && name.size() <= limit; ++i) {
      const auto [key, position] = steps_[i];
      const Kind kind = key ? key->kind : Kind::other;
      if (i > 0) name += '.';
      name += kind == Kind::text      ? std::string(key->text)
              : kind == Kind::integer ? std::to_string(key->number)
                                      : (key ? "#" : "") + std::to_string(position);
    }
    return name;
  }

  void add_tensor(const Value& call) {
    if (listing_.entries.size() == pickle::max_values)
      refuse("it expands to more than {} tensors", pickle::max_values);
    const std::string name = steps_.empty() ? unnamed_tensor : current_name(max_header_bytes);
    if ((name_bytes_ += name.size()) > max_header_bytes)
      refuse("its names take more than {} bytes", max_header_bytes);
    listing_.entries.push_back(tensor_entry(name, pickle_, call, storages_));
  }

  void skip(const char* what) {
    if (skipped_bytes_ > max_skipped_bytes) return;
    FileContents::Skipped skipped = {current_name(max_skipped_bytes), what};
    skipped_bytes_ += skipped.name.size() + sizeof skipped;
    if (skipped_bytes_ > max_skipped_bytes) skipped = {"", "more values than can be listed"};
    listing_.skipped.push_back(std::move(skipped));
  }

  const pickle::Pickle& pickle_;
  const Storages& storages_;
  std::vector<bool> holds_tensor_;
  std::vector<Id> path_;
  std::vector<Step> steps_;
  int module_depth_ = 0;
  std::size_t visits_ = 0;
  std::size_t name_bytes_ = 0;
  std::size_t skipped_bytes_ = 0;
  Listing listing_{"pytorch"};
};

}  // namespace

Listing name_values(const pickle::Pickle& pickle, const Storages& storages) {
  return Walker(pickle, storages).run();
}

}  // namespace weft::pytorch
