#include "text/post_processor.h"

#include <algorithm>

namespace weft::models {
namespace {

Frame read_frame(const Json& pieces, const Json& special_tokens) {
  Frame frame;
  for (const Json& piece : pieces.items()) {
    const Json named = piece["Sequence"].or_else(piece["SpecialToken"]);
    const std::int64_t type_id = named["type_id"].integer(0, max_token_id, 0);
    if (piece["Sequence"]) {
      frame.push_back({named["id"].text("A") == "B" ? 1 : 0, 0, type_id});
      continue;
    }
    const Json ids = special_tokens[named["id"].text()]["ids"];
    if (!ids) ids.refuse("and the template needs it");
    for (const Json& id : ids.items())
      frame.push_back({FramePart::no_text, id.integer(0, max_token_id), type_id});
  }
  return frame;
}

PostProcessor read_template(const Json& description) {
  PostProcessor processor;
  processor.single = read_frame(description["single"], description["special_tokens"]);
  if (std::ranges::count(processor.single, 0, &FramePart::text) != 1 ||
      std::ranges::count(processor.single, 1, &FramePart::text) != 0)
    description["single"].refuse_as_unsupported("it must hold the text once");
  processor.pair = read_frame(description["pair"], description["special_tokens"]);
  return processor;
}

std::int64_t id_in(const Json& token_and_id) {
  const std::vector<Json> items = token_and_id.items();
  if (items.size() != 2) token_and_id.refuse("and should be a token and its id");
  return items[1].integer(0, max_token_id);
}

PostProcessor read_bert_or_roberta(const Json& description, bool is_bert) {
  const FramePart cls = {FramePart::no_text, id_in(description["cls"]), 0};
  const FramePart sep = {FramePart::no_text, id_in(description["sep"]), 0};
  PostProcessor processor;
  processor.single = {cls, {0, 0, 0}, sep};
  processor.pair = is_bert ? Frame{cls, {0, 0, 0}, sep, {1, 0, 1}, {FramePart::no_text, sep.id, 1}}
                           : Frame{cls, {0, 0, 0}, sep, sep, {1, 0, 0}, sep};
  return processor;
}

/// `inner` takes the place of the text in `outer`.
Frame nested(const Frame& inner, Frame outer) {
  const auto text = outer.erase(std::ranges::find(outer, 0, &FramePart::text));
  outer.insert(text, inner.begin(), inner.end());
  return outer;
}

}  // namespace

PostProcessor PostProcessor::around(const Tokens& before, const Tokens& after) {
  const auto frame_of = [&](int text) {
    Frame frame;
    for (const std::int64_t id : before) frame.push_back({FramePart::no_text, id, text});
    frame.push_back({text, 0, text});
    for (const std::int64_t id : after) frame.push_back({FramePart::no_text, id, text});
    return frame;
  };
  PostProcessor processor;
  processor.single = processor.pair = frame_of(0);
  for (const FramePart& part : frame_of(1)) processor.pair.push_back(part);
  return processor;
}

std::pair<Tokens, Tokens> PostProcessor::margins() const {
  std::pair<Tokens, Tokens> sides;
  Tokens* side = &sides.first;
  for (const FramePart& part : single) {
    if (part.text == FramePart::no_text) {
      side->push_back(part.id);
    } else {
      side = &sides.second;
    }
  }
  return sides;
}

PostProcessor read_post_processor(const Json& description, const Overrides& overrides) {
  PostProcessor whole;
  bool is_framed = false;
  for (const Json& step : steps_in(description, "processors")) {
    const std::string type = step["type"].text();
    if (type == "ByteLevel" || type == "RobertaProcessing") {
      whole.trims_offsets = overrides.trims_offsets.value_or(step["trim_offsets"].flag(true));
      whole.adds_prefix_space =
          overrides.adds_prefix_space.value_or(step["add_prefix_space"].flag(true));
    }
    if (type == "ByteLevel") continue;
    if (type != "TemplateProcessing" && type != "BertProcessing" && type != "RobertaProcessing")
      step["type"].refuse_as_unsupported();
    const PostProcessor outer = type == "TemplateProcessing"
                                    ? read_template(step)
                                    : read_bert_or_roberta(step, type == "BertProcessing");
    whole.single = is_framed ? nested(whole.single, outer.single) : outer.single;
    whole.pair = is_framed ? nested(whole.pair, outer.single) : outer.pair;
    is_framed = true;
  }
  return whole;
}

}  // namespace weft::models
