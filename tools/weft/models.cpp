#include <fmt/format.h>
#include <fmt/ranges.h>

#include <iostream>

#include <weft/models.h>

#include "commands.h"
#include "console.h"
#include "settings.h"

using namespace weft;
using namespace weft::models;

void tokenize_text(const ModelArguments& model, const std::string& text) {
  const Tokenizer tokenizer(source_of(model));
  std::cout << fmt::format("[{}]\n", fmt::join(tokenizer.encode(text_or_input(text)), ", "));
}
