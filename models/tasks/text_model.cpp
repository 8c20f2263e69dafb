#include <weft/models/text_model.h>

#include "fail.h"
#include "tasks/parts.h"

namespace weft::models {

TextModel::TextModel(std::shared_ptr<const Parts> parts)
    : Module(parts->module()), parts_(std::move(parts)) {}

Tensor TextModel::operator()(const Tensor& ids, const EncoderInputs& inputs) const {
  const Tensor& mask = inputs.attention_mask;
  for (const Tensor& other : {mask, inputs.token_type_ids}) {
    if (other.defined() && other.shape() != ids.shape()) {
      fail(ErrorKind::shape, "the mask and the types need the shape of the ids, {}, but one is {}",
           to_string(ids.spec()), to_string(other.spec()));
    }
  }
  return parts_->forward(ids, mask.defined() ? mask.to(DType::boolean) : mask,
                         inputs.token_type_ids);
}

void TextModel::save(const std::string& folder) const { parts_->save(folder); }

bool TextModel::truncates(std::string_view text) const {
  const Tokens tokens = tokenizer().encode(parts_->prepare(text), {.max_length = max_length() + 1});
  return std::ssize(tokens) > max_length();
}

bool TextModel::truncates(std::string_view first, std::string_view second) const {
  return tokenizer().tokenize_pair(first, second, {.max_length = max_length()}).is_truncated;
}

std::int64_t TextModel::max_length() const { return parts_->max_length; }
const Tokenizer& TextModel::tokenizer() const { return parts_->tokenizer; }
PlanCache TextModel::plans() const { return parts_->plan_cache(); }

}  // namespace weft::models
