// The encodings that tests/models/make_tokenizer_data.py wrote.

#pragma once

#include <gtest/gtest.h>

#include <weft/models/tokenizer.h>

#include "support/tiny_models.h"

namespace weft::test {

/// Both lists have an item for each text.
inline void expect_encodings(const models::Tokenizer& tokenizer, const json::Value& texts,
                             const json::Value& wanted) {
  for (std::size_t i = 0; i < texts.size(); ++i) {
    const models::Encoding encoding = tokenizer.tokenize(texts[i].as_string());
    std::vector<std::int64_t> ends;
    for (const auto& [begin, end] : encoding.offsets) {
      ends.push_back(static_cast<std::int64_t>(begin));
      ends.push_back(static_cast<std::int64_t>(end));
    }
    EXPECT_EQ(encoding.ids, integers_in(wanted[i]["ids"])) << texts[i].dump();
    EXPECT_EQ(ends, integers_in(wanted[i]["offsets"])) << texts[i].dump();
    EXPECT_EQ(encoding.word_ids, integers_in(wanted[i]["words"])) << texts[i].dump();
  }
}

}  // namespace weft::test
