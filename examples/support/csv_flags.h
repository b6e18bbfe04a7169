#pragma once

#include <spool/spool.h>

#include <sstream>

#include "command_line.h"

namespace example {

/// load_csv's options on the command line, so that its messages can be followed.
class CsvFlags {
 public:
  CommandLine add_to(CommandLine line) {
    return line.option("--target", target_, "the column to predict; the last if not given")
        .option("--features", features_, "the columns to learn from, as a,b,c; else all")
        .option("--ignore", ignore_, "columns to leave out")
        .option("--text", text_, "columns to read as labels")
        .option("--missing-words", missing_words_, "more words that stand for an empty cell")
        .option("--separator", separator_, "the character between cells")
        .option("--decimal", decimal_, "the decimal mark, . or ,")
        .option("--header-line", header_line_, "0 for no header, -1 to find it", -1)
        .option("--names", names_, "the columns' names, in place of the header's")
        .option("--skip-lines", skip_lines_, "lines of the training file to leave out")
        .option("--last-line", last_line_, "unless 0, where the training file's table ends");
  }

  /// For the training file, which may have gaps.
  spool::CsvOptions options() const {
    spool::CsvOptions options = format();
    options.target = target_;
    options.features = split(features_);
    options.ignore = split(ignore_);
    options.text = split(text_);
    options.names = split(names_);
    if (header_line_ >= 0) options.header_line = header_line_;
    if (last_line_ > 0) options.last_line = last_line_;
    for (const std::string& line : split(skip_lines_)) {
      if (line.size() > 18 || line.find_first_not_of("0123456789") != std::string::npos)
        throw spool::ValueError("--skip-lines takes line numbers, not {:?}", line);
      options.skip_lines.push_back(std::stoll(line));
    }
    return options;
  }

  /// For new rows, which may also have labels that training has not seen.
  spool::CsvOptions options_like(const spool::CsvColumns& columns) const {
    spool::CsvOptions options = format();
    options.like = columns;
    options.unseen = spool::CsvGap::nan;
    options.last_line = INT64_MAX;  // a row of totals does no harm here
    if (header_line_ == 0) {
      options.header_line = 0;
      options.names = split(names_);
    }
    return options;
  }

 private:
  static std::vector<std::string> split(const std::string& list) {
    std::vector<std::string> items;
    std::istringstream stream(list);
    for (std::string item; std::getline(stream, item, ',');) {
      if (!item.empty()) items.push_back(item);
    }
    return items;
  }

  static std::optional<char> character(std::string_view flag, const std::string& text) {
    if (text.size() > 1) throw spool::ValueError("{} takes one character, not {:?}", flag, text);
    return text.empty() ? std::nullopt : std::optional(text[0]);
  }

  spool::CsvOptions format() const {
    spool::CsvOptions options{.missing = spool::CsvGap::nan,
                              .dtype = spool::DType::f64,
                              .separator = character("--separator", separator_),
                              .decimal = character("--decimal", decimal_)};
    for (const std::string& word : split(missing_words_)) options.missing_words.push_back(word);
    return options;
  }

  std::string target_, features_, ignore_, text_, missing_words_, names_, skip_lines_;
  std::string separator_, decimal_;
  int64_t header_line_ = -1, last_line_ = 0;
};

}  // namespace example
