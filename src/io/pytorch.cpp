#include "io/pytorch.h"

#include <algorithm>
#include <array>
#include <map>
#include <memory>

#include "core/tensor_impl.h"
#include "io/damage.h"
#include "io/pickle.h"

namespace weft::pytorch {
namespace {

using pickle::Id;
using pickle::Value;
using Kind = Value::Kind;

constexpr std::string_view pickle_name = "/data.pkl";

/// Classes of storage, and for newer dtypes their own names.
constexpr std::array<std::pair<std::string_view, DType>, 12> dtype_names = {{
    {"BoolStorage", DType::boolean},
    {"ByteStorage", DType::u8},
    {"CharStorage", DType::i8},
    {"ShortStorage", DType::i16},
    {"IntStorage", DType::i32},
    {"LongStorage", DType::i64},
    {"HalfStorage", DType::f16},
    {"BFloat16Storage", DType::bf16},
    {"FloatStorage", DType::f32},
    {"DoubleStorage", DType::f64},
    {"uint32", DType::u32},
    {"float8_e4m3fn", DType::f8},
}};

bool is_the_pickle(const zip::Member& member) {
  return member.name.ends_with(pickle_name) && !member.name.starts_with("__MACOSX/");
}

/// Tensors that shared a storage share it again.
struct SharedStorage {
  zip::Member member;
  std::map<DType, Tensor> loaded = {};
};

class Walker {
 public:
  Walker(const std::vector<zip::Member>& members, const zip::Member& pickled)
      : folder_(pickled.name.substr(0, pickled.name.size() - pickle_name.size() + 1)),
        bytes_(pickled.head(pickled.size)),
        pickle_(pickle::read(bytes_)) {
    for (const zip::Member& member : members) {
      storages_.emplace(member.name, std::make_shared<SharedStorage>(SharedStorage{member}));
    }
  }

  Listing run() {
    if (storages_.contains(folder_ + "constants.pkl")) {
      refuse("it is a TorchScript program; save the model's state_dict() instead");
    }
    if (const auto order = storages_.find(folder_ + "byteorder"); order != storages_.end()) {
      if (order->second->member.head(8) != "little") refuse("it comes from a big-endian machine");
    }
    walk(pickle_.root);
    const Value& root = pickle_[pickle_.root];
    if (listing_.entries.empty() && root.kind == Kind::call &&
        pickle_[root.callee].module != "collections") {
      refuse("it holds a pickled {:.200?} without tensors; save a state_dict() instead",
             pickle_[root.callee].text);
    }
    return std::move(listing_);
  }

 private:
  void walk(Id id, bool are_attributes = false) {
    // A value that many others refer to is walked for each, which can take exponential time.
    if (++visits_ > pickle::max_values)
      refuse("it expands to more than {} values", pickle::max_values);
    const Value& value = pickle_[id];
    if (value.kind == Kind::call && is_rebuilder(pickle_[value.callee])) {
      return add_tensor(value.callee, value.arguments);
    }
    if (std::ranges::find(path_, id) != path_.end()) return;
    if (path_.size() == max_nesting) refuse("it nests more than {} levels deep", max_nesting);
    path_.push_back(id);
    const std::size_t step = value.has_keys ? 2 : 1;
    for (std::size_t i = 0; i < value.items.size(); i += step) {
      const Value* key = value.has_keys ? &pickle_[value.items[i]] : nullptr;
      // So a pickled module's tensors get the names of its state dict.
      const bool is_named =
          !are_attributes || !key ||
          (key->text != "_parameters" && key->text != "_buffers" && key->text != "_modules");
      if (is_named) keys_.emplace_back(key, i / step);
      walk(value.items[i + step - 1]);
      if (is_named) keys_.pop_back();
    }
    // Objects without tensors, such as a run's settings, may be too tangled to walk.
    if (value.kind == Kind::call && holds_tensor_[value.arguments]) walk(value.arguments);
    if (value.attributes && holds_tensor_[*value.attributes]) walk(*value.attributes, true);
    path_.pop_back();
  }

  /// For each value, whether a tensor can be reached from it.
  std::vector<bool> find_holders() const {
    std::vector<std::pair<Id, Id>> holders;  // A value, and one that refers to it.
    std::vector<Id> pending;
    for (const Value& value : pickle_.values) {
      const Id id = id_of(value);
      for (const Id item : value.items) holders.emplace_back(item, id);
      if (value.attributes) holders.emplace_back(*value.attributes, id);
      if (value.kind != Kind::call) continue;
      holders.emplace_back(value.arguments, id);
      if (is_rebuilder(pickle_[value.callee])) pending.push_back(id);
    }
    std::ranges::sort(holders);
    std::vector<bool> holds(pickle_.values.size());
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

  static bool is_rebuilder(const Value& function) {
    return function.module.starts_with("torch.") && function.text.starts_with("_rebuild_");
  }

  /// A key that is neither text nor an integer gives way to its position, marked so that it
  /// cannot pass for another key.
  std::string current_name() {
    std::string name;
    for (const auto& [key, position] : keys_) {
      const Kind kind = key ? key->kind : Kind::other;
      const std::size_t before = name.size();
      if (&position != &keys_[0].second) name += '.';
      name += kind == Kind::text      ? std::string(key->text)
              : kind == Kind::integer ? std::to_string(key->number)
                                      : (key ? "#" : "") + std::to_string(position);
      if ((name_bytes_ += name.size() - before) > max_header_bytes) {
        refuse("its names take more than {} bytes", max_header_bytes);
      }
    }
    return keys_.empty() ? unnamed_tensor : name;
  }

  const Value& item(Id tuple, std::size_t position, Kind kind) const {
    const std::vector<Id>& items = pickle_[tuple].items;
    if (position >= items.size() || pickle_[items[position]].kind != kind) {
      refuse("the description of the tensor '{:.200}' is damaged", name_);
    }
    return pickle_[items[position]];
  }

  Id id_of(const Value& value) const { return static_cast<Id>(&value - pickle_.values.data()); }

  Shape integers(const Value& tuple) const {
    if (tuple.items.size() > max_rank)
      refuse("the tensor '{:.200}' has more than {} axes", name_, max_rank);
    Shape list;
    for (std::size_t i = 0; i < tuple.items.size(); ++i)
      list.push_back(item(id_of(tuple), i, Kind::integer).number);
    return list;
  }

  void add_tensor(Id function, Id arguments) {
    name_ = current_name();
    // Parameters and subclasses wrap the call that gives the plain tensor.
    for (int level = 0; level < 4; ++level) {
      const std::string_view called = pickle_[function].text;
      if (called.starts_with("_rebuild_parameter")) {
        const Value& inner = item(arguments, 0, Kind::call);
        function = inner.callee;
        arguments = inner.arguments;
      } else if (called.starts_with("_rebuild_from_type")) {
        function = id_of(item(arguments, 0, Kind::global));
        arguments = id_of(item(arguments, 2, Kind::container));
      }
    }
    const std::string_view called = pickle_[function].text;
    const bool names_dtype = called == "_rebuild_tensor_v3";
    if (!names_dtype && called != "_rebuild_tensor_v2" && called != "_rebuild_tensor") {
      refuse("the tensor '{:.200}' is not a plain dense one: it takes {:.200?}", name_, called);
    }
    const std::size_t flags = names_dtype ? 7 : 6;
    if (const auto& all = pickle_[arguments].items;
        flags < all.size() && !pickle_[all[flags]].items.empty()) {
      refuse("the tensor '{:.200}' is a negated or conjugated view", name_);
    }

    const Id storage = item(arguments, 0, Kind::persistent).arguments;
    const Value& type =
        names_dtype ? item(arguments, 6, Kind::global) : item(storage, 1, Kind::global);
    const auto* const dtype =
        std::ranges::find(dtype_names, type.text, [](auto known) { return known.first; });
    if (dtype == dtype_names.end()) {
      refuse("the tensor '{:.200}' has the dtype {:.200?}, which weft does not have", name_,
             type.text);
    }
    Spec spec = checked_spec(name_, dtype->second, integers(item(arguments, 2, Kind::container)));
    spec.offset = item(arguments, 1, Kind::integer).number;
    spec.strides = integers(item(arguments, 3, Kind::container));
    add_view(item(storage, 2, Kind::text).text, spec);
  }

  void add_view(std::string_view key, Spec spec) {
    const auto found = storages_.find(fmt::format("{}data/{:.200}", folder_, key));
    if (found == storages_.end()) refuse("the data of the tensor '{:.200}' is missing", name_);
    const auto count = static_cast<std::int64_t>(found->second->member.size / size_of(spec.dtype));
    if (spec.numel() == 0) spec = spec.contiguous();
    bool fits = spec.strides.size() == spec.shape.size() && spec.offset >= 0;
    std::int64_t last = spec.offset;
    for (int axis = 0; fits && spec.numel() > 0 && axis < spec.dim(); ++axis) {
      if (spec.shape[axis] == 1) spec.strides[axis] = std::min(spec.strides[axis], count);
      std::int64_t reach = 0;
      fits = spec.strides[axis] >= 0 &&
             !__builtin_mul_overflow(spec.shape[axis] - 1, spec.strides[axis], &reach) &&
             !__builtin_add_overflow(last, reach, &last);
    }
    if (!fits || (spec.numel() > 0 && last >= count)) {
      refuse("the tensor '{:.200}', {}, reaches outside its {} elements of data", name_, spec,
             count);
    }
    const auto read = [name = name_, shared = found->second, spec, count] {
      Tensor& whole = shared->loaded[spec.dtype];
      if (!whole.defined()) {
        whole = shared->member.tensor_at(0, Spec(spec.dtype, {count}));
        require_valid_bools(name, whole);
      }
      return tensor_on(impl_of(whole).storage, spec);
    };
    listing_.entries.push_back({name_, spec, read});
  }

  std::string folder_;
  std::string bytes_;
  pickle::Pickle pickle_;
  std::vector<bool> holds_tensor_ = find_holders();
  std::map<std::string_view, std::shared_ptr<SharedStorage>> storages_;  // By member, of any kind.
  std::vector<Id> path_;
  std::vector<std::pair<const Value*, std::size_t>> keys_;  // Along the path, with their positions.
  std::string name_;                                        // Of the tensor at hand.
  std::size_t visits_ = 0;
  std::size_t name_bytes_ = 0;
  Listing listing_{"pytorch"};
};

}  // namespace

bool is_checkpoint(const std::vector<zip::Member>& members) {
  return std::ranges::any_of(members, is_the_pickle);
}

Listing list(const std::vector<zip::Member>& members) {
  const zip::Member& pickled = *std::ranges::find_if(members, is_the_pickle);
  if (pickled.size > max_header_bytes) {
    refuse("its pickle has {} bytes, and the limit is {}", pickled.size, max_header_bytes);
  }
  return Walker(members, pickled).run();
}

}  // namespace weft::pytorch
