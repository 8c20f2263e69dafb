#include "text/stages.h"

namespace weft::models {
namespace {

Frame read_template(const Json& description) {
  Frame frame;
  int texts = 0;
  for (const Json& piece : description["single"].items()) {
    if (piece["Sequence"]) {
      ++texts;
      continue;
    }
    const Json ids = description["special_tokens"][piece["SpecialToken"]["id"].text()]["ids"];
    if (!ids) ids.refuse("and the template needs it");
    for (const Json& id : ids.items())
      (texts == 0 ? frame.before : frame.after).push_back(id.integer(0, max_token_id));
  }
  if (texts != 1) description["single"].refuse_as_unsupported("it must hold the text once");
  return frame;
}

std::int64_t id_in(const Json& token_and_id) {
  const std::vector<Json> items = token_and_id.items();
  if (items.size() != 2) token_and_id.refuse("and should be a token and its id");
  return items[1].integer(0, max_token_id);
}

}  // namespace

Frame read_post_processor(const Json& description) {
  const std::string type = description ? description["type"].text() : "Sequence";
  if (type == "ByteLevel") return {};  // It changes only the tokens' offsets.
  if (type == "TemplateProcessing") return read_template(description);
  Frame frame;
  if (type == "BertProcessing" || type == "RobertaProcessing") {
    frame.before.push_back(id_in(description["cls"]));
    frame.after.push_back(id_in(description["sep"]));
  } else if (type == "Sequence") {
    for (const Json& step : steps_in(description, "processors")) {
      const Frame outer = read_post_processor(step);
      frame.before.insert(frame.before.begin(), outer.before.begin(), outer.before.end());
      frame.after.insert(frame.after.end(), outer.after.begin(), outer.after.end());
    }
  } else {
    description["type"].refuse_as_unsupported();
  }
  return frame;
}

}  // namespace weft::models
