#include "bulk.h"

#include <fmt/format.h>

#include <algorithm>
#include <iostream>
#include <map>
#include <utility>

#include <weft/error.h>
#include <weft/json.h>

#include "console.h"
#include "input_lines.h"

namespace {

class BulkRun {
 public:
  BulkRun(const BulkArguments& arguments, const BulkTask& task, const BulkOptions& options)
      : arguments_(arguments),
        task_(task),
        options_(options),
        reads_lines_(arguments.items.empty()) {}

  void run() {
    reads_lines_ ? add_lines() : add_arguments();
    run_batch();
    for (const auto& entry : best_) output_ += entry.second;
    print_output();
    if (notes_ > max_notes)
      std::cerr << fmt::format("{} more warnings are left out\n", notes_ - max_notes);
    if (failures_ > 0)
      throw std::runtime_error(fmt::format("{} of {} {}s failed", failures_, count_, noun()));
  }

 private:
  static constexpr std::size_t max_batch_bytes = 1 << 15;
  static constexpr std::int64_t max_notes = 10;

  std::string_view noun() const {
    return reads_lines_ ? "line" : takes_pairs() ? "pair" : options_.noun;
  }
  bool takes_pairs() const { return !options_.second_noun.empty(); }
  bool has_one_argument() const { return arguments_.items.size() == (takes_pairs() ? 2 : 1); }

  void add_arguments() {
    const std::vector<std::string>& texts = arguments_.items;
    if (takes_pairs() && texts.size() % 2 != 0)
      throw std::runtime_error(fmt::format("{} texts do not make pairs", texts.size()));
    for (std::size_t used = 0; used < texts.size();) {
      Item item = {texts[used++], ++count_};
      if (takes_pairs()) item.second = texts[used++];
      fraction_ = static_cast<double>(used) / static_cast<double>(texts.size());
      add(std::move(item));
    }
  }

  void add_lines() {
    InputLines lines(arguments_.input.empty() ? "-" : arguments_.input);
    while (true) {
      if (!lines.is_ready()) run_batch();
      try {
        std::optional<std::string> line = lines.next();
        if (!line) break;
        fraction_ = lines.fraction_read();
        add_line({std::move(*line), ++count_});
      } catch (const LineTooLong& error) {
        run_batch();
        report_failure(++count_, error.what());
      }
    }
    if (count_ == 0 && arguments_.input.empty())
      throw std::runtime_error("no TEXT or file was given, and the standard input is empty");
  }

  void add_line(Item item) {
    const bool is_skipped =
        options_.skips_blank_lines && item.text.find_first_not_of(" \t") == std::string::npos;
    const auto tabs = takes_pairs() ? std::ranges::count(item.text, '\t') : 1;
    if (is_skipped || tabs != 1) {
      run_batch();  // The results come in the order of the lines.
      if (is_skipped) return keep_place();
      return report_failure(item.number,
                            fmt::format("a pair has one tab between its texts, not {}", tabs));
    }
    if (takes_pairs()) {
      const std::size_t tab = item.text.find('\t');
      item.second = item.text.substr(tab + 1);
      item.text.resize(tab);
    }
    add(std::move(item));
  }

  void add(Item item) {
    batch_bytes_ += item.text.size() + item.second.size();
    batch_.push_back(std::move(item));
    if (batch_.size() >= options_.max_items || batch_bytes_ >= max_batch_bytes) run_batch();
  }

  void run_batch() {
    if (!batch_.empty()) run_or_halve(std::exchange(batch_, {}));
    batch_bytes_ = 0;
    print_output();
    if (count_ == 0 || has_one_argument()) return;
    const double rate = static_cast<double>(count_) / progress_.seconds();
    progress_.show(fraction_, fmt::format("{} {}s, {:.1f}/s", count_, noun(), rate));
  }

  void run_or_halve(const std::vector<Item>& items) {
    std::vector<Result> results;
    try {
      results = task_(items);
    } catch (const std::runtime_error& error) {
      const auto* ours = dynamic_cast<const weft::Error*>(&error);
      if (has_one_argument() || (ours && ours->kind() == weft::ErrorKind::cancelled)) throw;
      if (items.size() == 1) return report_failure(items[0].number, error.what());
      const auto middle = items.begin() + std::ssize(items) / 2;
      run_or_halve({items.begin(), middle});
      run_or_halve({middle, items.end()});
      return;
    }
    for (std::size_t i = 0; i < items.size(); ++i) add_result(items[i], results.at(i));
  }

  void add_result(const Item& item, const Result& result) {
    if (!result.note.empty() && ++notes_ <= max_notes)
      warn(fmt::format("{} {} {}", noun(), item.number, result.note));
    const std::string text = arguments_.json ? as_json(item, result) : as_plain(item, result);
    if (!options_.best) {
      output_ += text;
      return;
    }
    best_.emplace(result.score, text);
    if (std::ssize(best_) > *options_.best) best_.erase(std::prev(best_.end()));
  }

  std::string as_json(const Item& item, const Result& result) const {
    using weft::json::quote;
    std::string members =
        fmt::format(R"("line": {}, "{}": {})", item.number, options_.noun, quote(item.text));
    if (takes_pairs())
      members += fmt::format(R"(, "{}": {})", options_.second_noun, quote(item.second));
    members += ", " + result.json;
    if (!result.note.empty()) members += R"(, "warning": )" + quote("it " + result.note);
    return '{' + members + "}\n";
  }

  std::string as_plain(const Item& item, const Result& result) const {
    if (!options_.gives_lists || has_one_argument()) return result.plain;
    if (!reads_lines_) {
      const std::string second = takes_pairs() ? '\t' + on_one_line(item.second) : "";
      return on_one_line(item.text) + second + ":\n" + result.plain;
    }
    std::string line = result.plain.substr(0, result.plain.rfind('\n'));
    std::ranges::replace(line, '\n', '\t');
    return line + '\n';
  }

  void keep_place() {
    if (arguments_.json || options_.best || (options_.gives_lists && !reads_lines_)) return;
    output_.append(options_.placeholder) += '\n';
  }

  void report_failure(std::int64_t number, std::string_view reason) {
    ++failures_;
    keep_place();
    if (arguments_.json && !options_.best)
      output_ +=
          fmt::format("{{\"line\": {}, \"error\": {}}}\n", number, weft::json::quote(reason));
    warn(fmt::format("weft: {} {}: {}", noun(), number, on_one_line(reason)));
  }

  void warn(const std::string& message) {
    progress_.hide();
    std::cerr << message + '\n';
  }

  void print_output() {
    if (output_.empty()) return;
    progress_.hide();
    print_now(std::exchange(output_, {}));
  }

  const BulkArguments& arguments_;
  const BulkTask& task_;
  const BulkOptions& options_;
  bool reads_lines_;

  std::vector<Item> batch_;
  std::size_t batch_bytes_ = 0;
  std::string output_;
  std::multimap<double, std::string, std::greater<>> best_;  // Equal scores keep their order.
  ProgressBar progress_;
  std::optional<double> fraction_;
  std::int64_t count_ = 0;
  std::int64_t failures_ = 0;
  std::int64_t notes_ = 0;
};

}  // namespace

void run_in_bulk(const BulkArguments& arguments, const BulkTask& task, const BulkOptions& options) {
  BulkRun(arguments, task, options).run();
}

std::vector<std::string> texts_of(const std::vector<Item>& items) {
  std::vector<std::string> texts;
  texts.reserve(items.size());
  for (const Item& item : items) texts.push_back(item.text);
  return texts;
}
