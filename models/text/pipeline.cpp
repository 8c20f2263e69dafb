#include "text/pipeline.h"

#include <algorithm>

#include "fail.h"
#include "text/unicode.h"

namespace weft::models {
namespace {

void require_encodable(std::string_view text, std::string_view name, bool is_detailed) {
  if (const std::size_t valid = valid_length(text); valid < text.size()) {
    fail(ErrorKind::argument, "{} is not UTF-8: it has the byte {:#04x} at offset {}", name,
         static_cast<unsigned char>(text[valid]), valid);
  }
  if (is_detailed && text.size() > UINT32_MAX)
    fail(ErrorKind::unsupported, "{} has more than 4 GiB, which offsets do not reach", name);
}

/// How many tokens the texts may have together.
std::size_t room_in(const Frame& frame, const EncodeOptions& options) {
  if (options.stride && *options.stride < 0)
    fail(ErrorKind::argument, "stride is {}, and must not be negative", *options.stride);
  if (!options.max_length) return INT64_MAX;
  const std::int64_t special = options.add_special_tokens
                                   ? std::ranges::count(frame, FramePart::no_text, &FramePart::text)
                                   : 0;
  if (*options.max_length < special) {
    fail(ErrorKind::argument, "max_length is {}, and the special tokens alone are {}",
         *options.max_length, special);
  }
  return *options.max_length - special;
}

/// How many spaces `take` finds in a row, plain or in the alphabet of byte-level tokens.
std::size_t count_spaces(std::string_view token, char32_t (*take)(std::string_view&)) {
  std::size_t count = 0;
  for (; !token.empty(); ++count) {
    const char32_t character = take(token);
    if (character != byte_alphabet()[' '] && !is_space(character)) break;
  }
  return count;
}

}  // namespace

Tokenizer::Pipeline::Pipeline(TokenizerParts parts,
                              const std::function<TextsByName()>& read_templates)
    : TokenizerParts(std::move(parts)),
      in_raw_text_(splits_special_tokens),
      in_normal_text_(splits_special_tokens) {
  for (const AddedToken& token : added) {
    added_by_id_.emplace(token.id, &token);
    token.is_normalized ? in_normal_text_.add(normalize({token.content}).text, token)
                        : in_raw_text_.add(token.content, token);
    if (token.is_control()) control_ids_.push_back(token.id);
  }
  std::ranges::sort(control_ids_);
  try {
    chat_templates = read_templates();
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::format && error.kind() != ErrorKind::io) throw;
    template_error = std::current_exception();
  }
}

Encoding Tokenizer::Pipeline::encode(std::span<const std::string_view> texts,
                                     const EncodeOptions& options, bool is_detailed) const {
  const bool is_pair = texts.size() == 2;
  const Frame& frame = is_pair ? post_processor.pair : post_processor.single;
  if (is_pair && (std::ranges::count(frame, 0, &FramePart::text) != 1 ||
                  std::ranges::count(frame, 1, &FramePart::text) != 1))
    fail(ErrorKind::unsupported, "the tokenizer has no template that holds a pair of texts");
  const std::size_t room = room_in(frame, options);
  // One more token shows that a text is too long. A pair needs to know which of the two is longer.
  const bool needs_all = is_pair || options.stride || options.truncation == Truncation::only_second;
  std::array<TextTokens, 2> tokens;
  for (std::size_t i = 0; i < texts.size(); ++i) {
    const std::string_view text = texts[i];
    require_encodable(text,
                      !is_pair ? "the text"
                      : i == 0 ? "the first text"
                               : "the second text",
                      is_detailed);
    const std::vector<Origin> origins = is_detailed ? origins_of(text) : std::vector<Origin>();
    TokenBuffer buffer(needs_all ? SIZE_MAX : room + 1, keeps_end);
    add_tokens({text, origins.empty() ? nullptr : origins.data()},
               i == 0 ? PlainRanges(options.plain_ranges, text) : PlainRanges(), buffer);
    tokens[i] = buffer.take();
  }

  const std::array lengths = {tokens[0].ids.size(), tokens[1].ids.size()};
  const std::vector<TokenWindow> windows = token_windows(lengths, room, options, keeps_end);
  const auto encoding_of = [&](const TokenWindow& window) {
    Encoding encoding = framed(texts, tokens, window, options.add_special_tokens, is_detailed);
    encoding.is_truncated = lengths[0] + lengths[1] > room;
    return encoding;
  };
  Encoding first = encoding_of(windows[0]);
  for (std::size_t i = 1; is_detailed && i < windows.size(); ++i)
    first.overflowing.push_back(encoding_of(windows[i]));
  return first;
}

void Tokenizer::Pipeline::add_tokens(AlignedView text, const PlainRanges& plain,
                                     TokenBuffer& tokens) const {
  bool starts_text = true;
  const auto add_token = [&](const AddedToken* token, AlignedView spelling) {
    if (token) {
      tokens.start_word(spelling, /*is_added=*/true);
      tokens.push(token->id, 0, spelling.text.size());
    }
    return tokens.room() > 0;
  };
  const auto add_raw = [&](AlignedView part, const AddedToken* token, AlignedView spelling) {
    const PlainRanges inner = plain.within(part.text, text.text);
    const AlignedText normal = normalize(part);
    const auto add_normal = [&](AlignedView words, const AddedToken* next, AlignedView spelled) {
      if (!words.text.empty()) encode_words(words, starts_text, tokens);
      starts_text = false;
      return add_token(next, spelled);
    };
    // Without offsets, words do not know their place in the text. So this holds for all the part.
    tokens.forbid(std::span(control_ids_).first(inner.empty() ? 0 : control_ids_.size()));
    in_normal_text_.split(normal.view(),
                          in_normal_text_.finds_control()
                              ? inner.normalized(part.text, normal.text, normalize)
                              : PlainRanges(),
                          std::cref(add_normal));
    return add_token(token, spelling);
  };
  in_raw_text_.split(text, plain, std::cref(add_raw));
}

Encoding Tokenizer::Pipeline::framed(std::span<const std::string_view> texts,
                                     std::span<const TextTokens> tokens, const TokenWindow& window,
                                     bool adds_special_tokens, bool is_detailed) const {
  const Frame& frame = texts.size() == 2 ? post_processor.pair : post_processor.single;
  std::size_t most = frame.size();
  for (const auto& [begin, end] : window) most += end - begin;
  Encoding encoding;
  encoding.ids.reserve(most);
  if (is_detailed) {
    encoding.offsets.reserve(most);
    for (Tokens* list : {&encoding.type_ids, &encoding.word_ids, &encoding.sequence_ids})
      list->reserve(most);
  }
  for (const FramePart& part : frame) {
    if (part.text != FramePart::no_text) {
      const auto& [ids, places] = tokens[part.text];
      const auto [begin, end] = window[part.text];
      for (std::size_t i = begin; i < end; ++i) {
        encoding.ids.push_back(ids[i]);
        if (!is_detailed) continue;
        encoding.offsets.push_back(offsets_of(ids[i], places[i], texts[part.text], i == begin));
        encoding.word_ids.push_back(places[i].word);
      }
    } else if (adds_special_tokens) {
      encoding.ids.push_back(part.id);
    }
    if (!is_detailed) continue;
    const std::size_t count = encoding.ids.size();
    encoding.offsets.resize(count);
    encoding.word_ids.resize(count, -1);
    encoding.type_ids.resize(count, part.type_id);
    encoding.sequence_ids.resize(count, part.text);
  }
  return encoding;
}

TextRange Tokenizer::Pipeline::offsets_of(std::int64_t id, const TokenPlace& place,
                                          std::string_view text, bool is_first) const {
  const auto [begin, end] = place.origin;
  if (!post_processor.trims_offsets) return {begin, end};
  std::string_view kept = text.substr(begin, end - begin);
  const std::string_view token = place.is_added ? kept : vocabulary->token_of(id).value_or("");
  std::size_t leading = count_spaces(token, take_first);
  if (post_processor.adds_prefix_space && leading == 1 && (is_first || begin == 0)) leading = 0;
  for (; leading > 0 && !kept.empty(); --leading) take_first(kept);
  for (std::size_t trailing = count_spaces(token, take_last); trailing > 0 && !kept.empty();
       --trailing)
    take_last(kept);
  const std::size_t start = kept.data() - text.data();
  return {start, start + kept.size()};
}

const AddedToken* Tokenizer::Pipeline::added_with(std::int64_t id) const {
  const auto found = added_by_id_.find(id);
  return found == added_by_id_.end() ? nullptr : found->second;
}

std::optional<std::string> Tokenizer::Pipeline::token_of(std::int64_t id) const {
  if (const AddedToken* token = added_with(id))
    return token->is_normalized ? normalize({token->content}).text : token->content;
  return std::optional<std::string>(vocabulary->token_of(id));
}

std::string Tokenizer::Pipeline::decode(const Tokens& tokens, const DecodeOptions& options,
                                        Detokenizer& detokenize, bool is_last) const {
  Words words;
  for (const std::int64_t id : tokens) {
    if (id < 0) fail(ErrorKind::index, "{} is no token's id", id);
    const AddedToken* as_added = added_with(id);
    if (options.skip_special_tokens && as_added && as_added->is_special) continue;
    if (std::optional<std::string> token = token_of(id))
      words.push_back(spell && !as_added ? spell(id, *token) : std::move(*token));
  }
  std::string text;
  for (const std::string& part : detokenize(std::move(words), is_last)) text += part;
  return text;
}

}  // namespace weft::models
