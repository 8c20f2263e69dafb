// Runs a model over many items: the arguments of a command, or the lines of a file or a pipe. It
// holds one batch at a time, and prints each batch's results before it reads the next.

#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "commands.h"

/// An argument or a line.
struct Item {
  std::string text;
  std::int64_t number = 0;  ///< Counted from 1.
  std::string second = {};  ///< Of a pair.
};

struct Result {
  std::string plain;      ///< Its lines, each with its newline.
  std::string json;       ///< Members of an object, such as `"labels": [...]`.
  std::string note = {};  ///< A warning that goes on from "line 7", such as "is truncated".
  double score = 0;       ///< What `BulkOptions::best` goes by.
};

/// Gives a result for each item. If it throws, it is called again on halves of the batch, until the
/// items that fail stand alone.
using BulkTask = std::function<std::vector<Result>(const std::vector<Item>&)>;

struct BulkOptions {
  /// Of a batch, which also ends once its texts have 32 KiB, or a pipe has no more for now.
  std::size_t max_items = 256;
  /// What messages call an argument, and the key of its text in JSON.
  std::string_view noun = "text";
  /// With it, an item is two arguments, or a line with a tab. This is the key of the second text.
  std::string_view second_noun = {};
  /// Whether a result is a list with a line for each entry. It then comes under its item's text if
  /// there are several arguments, and on one line with tabs if the item is a line.
  bool gives_lists = false;
  /// Whether a blank line is no item, and no fault.
  bool skips_blank_lines = false;
  /// The line that stands in for a missing result, so that the others keep their places.
  std::string_view placeholder = {};
  /// With it, the results are held back, and at most so many are printed, by falling score.
  std::optional<std::int64_t> best = {};
};

/// An item that fails is reported, and the others go on. It throws at the end if any has failed.
void run_in_bulk(const BulkArguments& arguments, const BulkTask& task,
                 const BulkOptions& options = {});

std::vector<std::string> texts_of(const std::vector<Item>& items);
