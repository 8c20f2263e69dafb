#include "vision/timm.h"

#include <algorithm>
#include <array>
#include <filesystem>

#include <weft/ops/activation.h>
#include <weft/ops/elementwise.h>

#include "fail.h"

namespace weft::models::vision {
namespace {

/// The number in an architecture's name, and the blocks that it stands for.
struct NamedDepth {
  std::string_view number;
  std::array<std::int64_t, 4> blocks;
  bool has_bottlenecks = true;
};

constexpr NamedDepth named_depths[] = {
    {"101", {3, 4, 23, 3}},     {"152", {3, 8, 36, 3}},      {"200", {3, 24, 36, 3}},
    {"269", {3, 30, 48, 8}},    {"270", {4, 29, 53, 4}},     {"350", {4, 36, 72, 4}},
    {"420", {4, 44, 87, 4}},    {"14", {1, 1, 1, 1}},        {"26", {2, 2, 2, 2}},
    {"50", {3, 4, 6, 3}},       {"10", {1, 1, 1, 1}, false}, {"18", {2, 2, 2, 2}, false},
    {"34", {3, 4, 6, 3}, false}};

/// The end of a ResNeXt's name.
struct NamedGroups {
  std::string_view suffix;
  std::int64_t groups, width;
};

constexpr NamedGroups named_groups[] = {{"_32x4d", 32, 4},
                                        {"_32x8d", 32, 8},
                                        {"_32x16d", 32, 16},
                                        {"_32x32d", 32, 32},
                                        {"_64x4d", 64, 4}};

/// A name is read from its start, a part at a time.
struct NameReader {
  std::string_view rest;

  bool take(std::string_view part) {
    if (!rest.starts_with(part)) return false;
    rest.remove_prefix(part.size());
    return true;
  }
};

/// Reads the letter after the depth, which chooses the stem and the shortcuts.
void read_variant(ResNetSettings& s, NameReader& name, const Json& arguments) {
  const bool is_tiered = name.take("t");
  s.shortcut_pools = s.stem_ends_in_convolution || is_tiered || name.take("d");
  const bool is_wide = !s.shortcut_pools && name.take("s");
  if (!s.shortcut_pools && !is_wide && !name.take("c")) return;
  const std::int64_t width = arguments["stem_width"].integer(4, max_width, is_wide ? 64 : 32);
  s.stem_widths = {is_tiered ? width / 4 * 3 : width, width, 2 * width};
}

/// Nothing for a name that is not one of a ResNet.
std::optional<ResNetSettings> settings_named(NameReader name, const Json& arguments) {
  ResNetSettings s;
  const bool is_wide = name.take("wide_");
  if (name.take("se")) {
    s.attention = ChannelAttention::squeeze_and_excite;
  } else if (name.take("eca")) {
    s.attention = ChannelAttention::efficient;
  }
  const bool has_groups = name.take("resnext");
  if (!has_groups && !name.take("resnet")) return {};
  if (name.take("aa")) {
    s.anti_aliasing = AntiAliasing::average;
  } else if (name.take("blur")) {
    s.anti_aliasing = AntiAliasing::blur;
  } else if (name.take("rs")) {
    s.attention = ChannelAttention::squeeze_and_excite;
    s.squeeze_factor = 4;
    s.stem_ends_in_convolution = true;
  }

  const auto* const depth = std::ranges::find_if(
      named_depths, [&](const NamedDepth& each) { return name.rest.starts_with(each.number); });
  if (depth == std::end(named_depths)) return {};
  name.take(depth->number);
  s.stages = {{depth->blocks.begin(), depth->blocks.end()}, {64, 128, 256, 512}};
  s.has_bottlenecks = depth->has_bottlenecks;
  read_variant(s, name, arguments);

  if (has_groups) {
    const auto* const found = std::ranges::find(named_groups, name.rest, &NamedGroups::suffix);
    if (found == std::end(named_groups)) return {};
    s.groups = found->groups;
    s.group_width = found->width;
    return s;
  }
  if (is_wide && name.take("_2")) s.group_width = 128;
  s.has_group_norms = name.take("_gn");
  if (!name.rest.empty()) return {};
  return s;
}

constexpr std::int64_t imagenet_classes = 1000;
/// Its config has the names that timm's own package has for those.
constexpr const char* model_with_imagenet_names = "microsoft/resnet-50";

/// Nothing if they cannot be had. A model in a folder never causes a download.
std::optional<Labels> fetch_imagenet_labels(const Source& source) {
  std::error_code ignored;
  if (std::filesystem::is_directory(source.name(), ignored)) return {};
  try {
    // A model that is cached must not wait long for a Hub that cannot be reached.
    const Source other(model_with_imagenet_names, {.retry_wait = std::chrono::milliseconds(100)});
    const Labels labels = Labels::read(Json::read_if(other.find("config.json")));
    if (std::ssize(labels.names) == imagenet_classes) return labels;
  } catch (const Error& error) {
    if (error.is_transient()) throw;
  }
  return {};
}

std::string numbered_label(std::int64_t index) { return fmt::format("LABEL_{}", index); }

}  // namespace

ResNetSettings read_timm_settings(const Json& config) {
  const Json arguments = config["model_args"];
  const std::string name = config["architecture"].text();
  // A tag after a dot names the weights.
  std::optional<ResNetSettings> found =
      settings_named({std::string_view(name).substr(0, name.find('.'))}, arguments);
  if (!found) {
    config["architecture"].refuse_as_unsupported(
        "of timm's models it has the ResNets; export others to ONNX, which `weft run` and "
        "weft::onnx load");
  }
  if (arguments) {
    arguments.for_each_member([](const std::string& key, const Json& value) {
      constexpr std::string_view known[] = {"layers",      "channels",   "stem_width",
                                            "in_chans",    "drop_rate",  "drop_path_rate",
                                            "num_classes", "global_pool"};
      if (value && std::ranges::count(known, key) == 0) value.refuse_as_unsupported();
    });
  }
  for (const Json& pooling : {config["global_pool"], arguments["global_pool"]}) {
    if (pooling.text("avg") != "avg") pooling.refuse_as_unsupported();
  }
  ResNetSettings& s = *found;
  s.stages.read(arguments["layers"], arguments["channels"]);
  for (std::int64_t& width : s.stages.widths) width *= s.has_bottlenecks ? 4 : 1;
  s.channels = arguments["in_chans"].integer(1, max_width, 3);
  s.head_dropout = read_dropout(arguments["drop_rate"], 0);
  s.drop_path = read_dropout(arguments["drop_path_rate"], 0);
  s.activation = relu;
  s.has_timm_names = true;
  return s;
}

Json timm_data_config(const Json& config) { return config["pretrained_cfg"].or_else(config); }

Labels read_timm_labels(const Json& config, const Source& source) {
  const Json data = timm_data_config(config);
  const std::int64_t count =
      config["num_classes"].or_else(data["num_classes"]).integer(1, max_width, imagenet_classes);
  const Json names = config["label_names"].or_else(data["label_names"]).or_else(config["labels"]);
  if (names.is_list() && std::cmp_not_equal(names.size(), count))
    names.refuse(fmt::format("and should name {} classes", count));

  Labels labels = Labels::read(config);  // For its problem type.
  labels.names.clear();
  if (names.is_list()) {
    for (const Json& name : names.items()) labels.names.push_back(name.text());
  } else if (!names && count == imagenet_classes) {
    labels.names = fetch_imagenet_labels(source).value_or(Labels()).names;
  }
  // An object has names for some of the indices.
  for (std::int64_t i = std::ssize(labels.names); i < count; ++i)
    labels.names.push_back(names[std::to_string(i)].text(numbered_label(i)));
  return labels;
}

json::Object timm_config_changes(const std::optional<Labels>& labels) {
  json::Object changes = labels.value_or(Labels()).config_changes();
  changes["id2label"] = changes["label2id"] = changes["label_names"] = json::Value();
  json::Array names;
  bool are_only_numbered = true;
  for (const std::string& name : labels.value_or(Labels()).names) {
    are_only_numbered = are_only_numbered && name == numbered_label(std::ssize(names));
    names.emplace_back(name);
  }
  changes["num_classes"] = json::Value(static_cast<std::int64_t>(names.size()));
  // Without the key, timm and transformers give ImageNet's classes their names.
  if (!are_only_numbered) changes["label_names"] = json::Value(std::move(names));
  return changes;
}

}  // namespace weft::models::vision
