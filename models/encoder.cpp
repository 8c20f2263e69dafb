#include <weft/models/encoder.h>

#include <algorithm>
#include <bit>
#include <numeric>

#include <weft/compile.h>
#include <weft/nn/init.h>
#include <weft/ops.h>

#include "fail.h"
#include "networks/bert.h"
#include "networks/pooling.h"

namespace weft::models {
namespace {

/// Larger batches are no faster, and take more memory.
constexpr std::int64_t batch_tokens = 2048;

/// Steps of a half or a third, so that little work goes to padding.
std::vector<std::int64_t> buckets_up_to(std::int64_t most) {
  std::vector<std::int64_t> sizes;
  for (std::int64_t size = 16; size < most; size *= 2) {
    sizes.push_back(size);
    if (size + size / 2 < most) sizes.push_back(size + size / 2);
  }
  sizes.push_back(most);
  return sizes;
}

}  // namespace

struct Encoder::Parts {
  Parts(const Json& config, const Source& source, const ModelOptions& options)
      : name(source.name()),
        tokenizer(source),
        bert(config, source, options),
        head(source, bert.s.width, bert.s.positions, options) {
    if (head.after_pooling.parameter_count() > 0) bert.add("after_pooling", head.after_pooling);
  }

  CompileOptions compile_options() const {
    // The second input is the mask, whose zeros hide the padding.
    const VaryingAxis batch = {
        .name = "batch", .inputs = {{0, 0, 0}, {1, 0, 0}}, .outputs = {{0, 0}}};
    const VaryingAxis length = {.name = "length",
                                .inputs = {{0, 1, 0}, {1, 1, 0}},
                                .buckets = buckets_up_to(head.max_length)};
    return {.inference = true, .axes = {batch, length}};
  }

  /// The first text is the longest.
  Tensor embed_batch(std::span<const std::int64_t> members,
                     const std::vector<Tokens>& texts) const {
    const Shape shape = {std::ssize(members),
                         std::max<std::int64_t>(std::ssize(texts[members[0]]), 1)};
    Tokens ids;
    std::vector<std::uint8_t> is_token;
    for (const std::int64_t member : members) {
      ids.insert(ids.end(), texts[member].begin(), texts[member].end());
      is_token.resize(ids.size(), 1);
      ids.resize(ids.size() + shape[1] - texts[member].size());
      is_token.resize(ids.size(), 0);
    }
    return rows(tensor(ids, shape, {.device = bert.device()}),
                tensor(is_token, shape, {DType::boolean, bert.device()}));
  }

  std::string name;
  Tokenizer tokenizer;
  Bert bert;
  SentenceHead head;
  Compiled<Tensor> rows =
      compile([this](const Tensor& ids,
                     const Tensor& is_token) { return head(bert(ids, is_token, {}), is_token); },
              compile_options());
};

Encoder::Encoder(const Source& source, const ModelOptions& options)
    : Encoder([&] {
        const nn::NoInit no_init;
        return std::make_shared<const Parts>(read_config(source, options, {"bert"}), source,
                                             options);
      }()) {}

Encoder::Encoder(std::shared_ptr<const Parts> parts)
    : Module(parts->bert), parts_(std::move(parts)) {}

Tensor Encoder::operator()(const Tensor& ids, const EncoderInputs& inputs) const {
  const Tensor& mask = inputs.attention_mask;
  for (const Tensor& other : {mask, inputs.token_type_ids}) {
    if (other.defined() && other.shape() != ids.shape()) {
      fail(ErrorKind::shape, "the mask and the types need the shape of the ids, {}, but one is {}",
           to_string(ids.spec()), to_string(other.spec()));
    }
  }
  return parts_->bert(ids, mask.defined() ? mask.to(DType::boolean) : mask, inputs.token_type_ids);
}

Tensor Encoder::embed(const std::vector<std::string>& texts) const {
  if (drops_head() && parts_->bert.dropped_labels == 1) {
    fail(ErrorKind::unsupported,
         "'{}' is a cross-encoder: its classification head gives one score, and it has no "
         "embeddings. To pool its states all the same, give it a Pooling in modules.json",
         parts_->name);
  }
  std::vector<Tokens> tokens;
  tokens.reserve(texts.size());
  for (const std::string& text : texts)
    tokens.push_back(tokenizer().encode(parts_->head.prepare(text), {.max_length = max_length()}));

  // Texts of like lengths go together.
  std::vector<std::int64_t> order(texts.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, std::greater(),
                    [&](std::int64_t text) { return std::pair(tokens[text].size(), text); });
  const Device device = parts_->bert.device();
  const Tensor result = empty({std::ssize(texts), parts_->head.features}, {.device = device});
  for (std::span<const std::int64_t> rest = order; !rest.empty();) {
    const std::size_t longest = std::max<std::size_t>(tokens[rest[0]].size(), 16);
    const auto much_shorter = std::ranges::find_if(rest, [&](std::int64_t text) {
      return 2 * std::max<std::size_t>(tokens[text].size(), 16) < longest;
    });
    const std::size_t fitting = std::min<std::size_t>(
        much_shorter - rest.begin(), std::max<std::size_t>(batch_tokens / longest, 1));
    const auto members = rest.first(std::bit_floor(fitting));
    result.index_copy_(0, tensor(members, {.device = device}),
                       parts_->embed_batch(members, tokens));
    rest = rest.subspan(members.size());
  }
  return result;
}

bool Encoder::truncates(std::string_view text) const {
  const Tokens tokens =
      tokenizer().encode(parts_->head.prepare(text), {.max_length = max_length() + 1});
  return std::ssize(tokens) > max_length();
}

bool Encoder::drops_head() const {
  return parts_->bert.dropped_labels > 0 && !parts_->head.has_own_pooling;
}

std::int64_t Encoder::max_length() const { return parts_->head.max_length; }
const Tokenizer& Encoder::tokenizer() const { return parts_->tokenizer; }

}  // namespace weft::models
