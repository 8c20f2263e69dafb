// The weights of a folder or a Hub name, under the names that transformers has given them over the
// years.

#include <algorithm>
#include <charconv>

#include <weft/io/files.h>
#include <weft/ops/rearrange.h>

#include "fail.h"
#include "networks/transformer/checkpoint.h"

namespace weft::models::transformer {
namespace {

/// Empty for a tensor that is no part of the decoder.
std::string standard_name(std::string name, const OuterNames& names) {
  // Old checkpoints hold the causal mask and the rotary frequencies.
  for (const char* computed : {".attn.bias", ".attn.masked_bias", "rotary_emb.inv_freq"}) {
    if (name.ends_with(computed)) return {};
  }
  for (const std::string_view multimodal : {"language_model.", "model.language_model."}) {
    if (name.starts_with(multimodal)) name.erase(0, multimodal.size());
  }
  const std::string_view positions = names.positions.empty() ? names.tokens : names.positions;
  return name_in_model(name, std::string(names.body) + '.',
                       {names.tokens, positions, names.layers, names.norm}, "lm_head.");
}

/// Takes the 7 out of "mlp.experts.7.up_proj.weight".
std::optional<std::int64_t> extract_expert(std::string& name) {
  constexpr std::string_view marker = ".experts.";
  const std::size_t found = name.find(marker);
  if (found == std::string::npos) return {};
  const std::size_t first = found + marker.size();
  std::uint32_t number = 0;
  const char* digits = name.c_str() + first;
  const auto [end, status] = std::from_chars(digits, name.c_str() + name.size(), number);
  if (status != std::errc() || *end != '.') return {};
  name.erase(first, end + 1 - digits);
  return number;
}

/// What a checkpoint has for one of the decoder's tensors: the whole under no number, or a matrix
/// for each expert.
using Pieces = std::map<std::optional<std::int64_t>, FileContents::Entry>;

std::map<std::string, Pieces> list_pieces(const std::string& path, const Family& family) {
  std::map<std::string, Pieces> all;
  const FileContents contents = inspect(path);
  for (const FileContents::Entry& entry : contents.tensors) {
    std::string name = standard_name(entry.name, family.names);
    if (name.empty()) continue;
    if (!is_floating_point(entry.dtype)) {
      fail(ErrorKind::format, "'{}': the tensor '{:.200}' is {}, and should hold floats", path,
           entry.name, to_string(entry.dtype));
    }
    const std::optional<std::int64_t> expert = extract_expert(name);
    Pieces& pieces = all[name];
    if (!pieces.emplace(expert, entry).second || (pieces.size() > 1 && !pieces.begin()->first))
      fail(ErrorKind::format, "'{}' holds '{:.200}' under two names", path, name);
  }
  return all;
}

Shape shape_of(const Pieces& pieces, const std::string& path) {
  const FileContents::Entry& first = pieces.begin()->second;
  if (!pieces.begin()->first) return first.shape;
  std::int64_t count = 0;
  for (const auto& [expert, entry] : pieces) {
    if (expert != count) {
      fail(ErrorKind::format, "'{}' has '{:.200}', but no such tensor for the expert {}", path,
           entry.name, count);
    }
    if (entry.shape != first.shape || entry.dtype != first.dtype) {
      fail(ErrorKind::format, "'{}': '{:.200}' and '{:.200}' differ in shape or dtype", path,
           first.name, entry.name);
    }
    ++count;
  }
  Shape shape = {count};
  for (const std::int64_t size : first.shape) shape.push_back(size);
  return shape;
}

struct FolderWeights {
  const Tensor& first_piece(const std::string& name) const {
    return tensors.at(pieces.at(name).begin()->second.name);
  }

  QuantizedTensor take(const TensorEntry& entry) {
    const Pieces& parts = pieces.at(entry.name());
    Tensors each;
    for (const auto& part : parts) {
      const Tensor stored = tensors.at(part.second.name);
      tensors.erase(part.second.name);
      each.push_back(size_of(stored.dtype()) == 2 ? stored : stored.to(DType::f32));
    }
    const Tensor whole = parts.begin()->first ? stack(each, 0) : each[0].contiguous();
    return QuantizedTensor(entry.is_transposed ? whole.transpose(0, 1) : whole);
  }

  std::map<std::string, Pieces> pieces;
  StateDict tensors;
};

}  // namespace

Checkpoint read_folder_checkpoint(const Source& source, Settings settings, Reading reading) {
  const std::string path = source.weights_path();
  const auto weights = std::make_shared<FolderWeights>();
  auto& pieces = weights->pieces;
  pieces = list_pieces(path, *settings.family);

  // A config's tie holds unless the checkpoint has two different tensors, and one name is enough.
  const OuterNames& names = settings.family->names;
  const std::string tokens = fmt::format("{}.{}.weight", names.body, names.tokens);
  const std::string head = "lm_head.weight";
  const bool may_tie = settings.is_tied;
  if (may_tie && pieces.contains(head) && !pieces.contains(tokens)) {
    pieces[tokens] = pieces[head];
    pieces.erase(head);
  }
  settings.is_tied = may_tie && !pieces.contains(head);

  Shapes stored;
  for (const auto& [name, parts] : pieces) stored[name] = shape_of(parts, path);
  Shapes wanted;
  for (const TensorEntry& entry : list_tensors(settings)) {
    wanted[entry.name()] =
        entry.is_transposed ? Shape{entry.shape[1], entry.shape[0]} : entry.shape;
  }
  require_fit(stored, wanted, source.name(), "config.json");

  const StateDict all = reading == Reading::mapped ? load(path, {.mmap = true}) : source.weights();
  for (const auto& entry : pieces) {
    for (const auto& part : entry.second)
      weights->tensors[part.second.name] = all.at(part.second.name);
  }
  if (may_tie && !settings.is_tied) {
    const Tensor& first = weights->first_piece(tokens);
    const Tensor& second = weights->first_piece(head);
    settings.is_tied = first.shares_storage(second) && first.spec() == second.spec();
  }
  return {std::move(settings),
          [weights](const TensorEntry& entry) { return weights->take(entry); }};
}

}  // namespace weft::models::transformer
