#include "ops/linalg/einsum_equation.h"

#include <algorithm>
#include <optional>
#include <string>

#include "core/fail.h"

namespace weft {
namespace {

constexpr std::string_view letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";

/// The subscripts of one tensor, before its rank tells what an ellipsis stands for.
struct Term {
  Labels labels;
  std::optional<std::size_t> ellipsis;  ///< How many letters come before it.

  /// Ellipses line up at their ends, as broadcasting has it.
  Labels expanded(int ellipsis_axes) const {
    Labels all = labels;
    for (int i = 1; ellipsis && i <= ellipsis_axes; ++i) {
      all.insert(all.begin() + *ellipsis, label_count - i);
    }
    return all;
  }
};

std::string describe(std::int64_t label) {
  return label < letter_labels ? std::string{'\'', letters[label], '\''} : "an axis of '...'";
}

Term parse_term(std::string_view text, std::string_view equation) {
  Term term;
  for (std::size_t i = 0; i < text.size(); ++i) {
    if (text[i] == ' ') continue;
    if (const std::size_t label = letters.find(text[i]); label != std::string_view::npos) {
      term.labels.push_back(static_cast<std::int64_t>(label));
    } else if (text.substr(i).starts_with("...") && !term.ellipsis) {
      term.ellipsis = term.labels.size();
      i += 2;
    } else {
      fail(ErrorKind::argument, "expected letters and at most one '...', got '{}' in '{}'", text,
           equation);
    }
  }
  return term;
}

std::vector<Term> parse_terms(std::string_view text, std::string_view equation) {
  std::vector<Term> terms;
  for (std::size_t begin = 0; begin <= text.size();) {
    const std::size_t end = std::min(text.find(',', begin), text.size());
    terms.push_back(parse_term(text.substr(begin, end - begin), equation));
    begin = end + 1;
  }
  return terms;
}

void note_sizes(const Labels& labels, const Shape& shape, std::vector<std::int64_t>& sizes) {
  for (std::size_t axis = 0; axis < labels.size(); ++axis) {
    const std::int64_t label = labels[axis];
    const auto first = std::find(labels.begin(), labels.end(), label) - labels.begin();
    if (shape[first] != shape[axis]) {
      fail(ErrorKind::shape, "{} is repeated on axes of different sizes in {}", describe(label),
           shape);
    }
    if (shape[axis] == 1) continue;
    if (sizes[label] != 1 && sizes[label] != shape[axis]) {
      fail(ErrorKind::shape, "{} has size {} in the operand {}, but {} in an earlier one",
           describe(label), shape[axis], shape, sizes[label]);
    }
    sizes[label] = shape[axis];
  }
}

/// Without an arrow, the output is the ellipsis and then the letters that appear once, in order.
Term implicit_output(const std::vector<int>& uses) {
  Term term{{}, 0};
  for (int label = 0; label < letter_labels; ++label) {
    if (uses[label] == 1) term.labels.push_back(label);
  }
  return term;
}

}  // namespace

Equation::Equation(std::string_view text, const Tensors& operands) {
  const std::size_t arrow = text.find("->");
  const std::vector<Term> terms = parse_terms(text.substr(0, arrow), text);
  if (terms.size() != operands.size()) {
    fail(ErrorKind::argument, "'{}' has subscripts for {} operands, but {} were given", text,
         terms.size(), operands.size());
  }

  int ellipsis_axes = 0;
  std::vector<int> uses(label_count);
  for (std::size_t i = 0; i < terms.size(); ++i) {
    const int unnamed = operands[i].dim() - static_cast<int>(terms[i].labels.size());
    if (unnamed < 0 || (unnamed > 0 && !terms[i].ellipsis)) {
      fail(ErrorKind::shape, "'{}' has {} letters for operand {}, whose shape is {}", text,
           terms[i].labels.size(), i, operands[i].shape());
    }
    ellipsis_axes = std::max(ellipsis_axes, unnamed);
    inputs.push_back(terms[i].expanded(unnamed));
    note_sizes(inputs.back(), operands[i].shape(), sizes);
    for (const std::int64_t label : inputs.back()) ++uses[label];
  }

  const Term result = arrow == std::string_view::npos ? implicit_output(uses)
                                                      : parse_term(text.substr(arrow + 2), text);
  output = result.expanded(ellipsis_axes);
  for (const std::int64_t label : output) {
    if (uses[label] == 0 || std::count(output.begin(), output.end(), label) > 1) {
      fail(ErrorKind::argument, "the output of '{}' has {} {}", text, describe(label),
           uses[label] == 0 ? "though no operand does" : "more than once");
    }
  }
}

}  // namespace weft
