#pragma once

#include <spool/autograd/tensor.h>

#include <optional>
#include <string>
#include <vector>

namespace spool {

struct CsvColumn {
  std::string name;
  /// A text column's labels, sorted: class i is classes[i]. Empty for a column of numbers.
  std::vector<std::string> classes = {};

  bool operator==(const CsvColumn&) const;
};

/// What a table's numbers stand for.
struct CsvColumns {
  std::vector<CsvColumn> features;
  std::optional<CsvColumn> target = {};

  bool operator==(const CsvColumns&) const;
};

struct CsvTable {
  Tensor features;  ///< [rows, features]; a text column holds its class numbers
  Tensor target;    ///< [rows]: numbers, or int64 classes. Undefined where there is none.
  CsvColumns columns;
  std::vector<int64_t> lines;  ///< the line of the file on which each row starts
};

/// What to do about a cell that gives no value.
enum class CsvGap {
  refuse,
  nan,  ///< in a target of classes it is -100, which cross_entropy ignores
  skip_row,
};

/// A column goes by its name, in any letter case, or by its place: "column 3". Lines and places
/// count from 1.
struct CsvOptions {
  std::string target = {};
  std::vector<std::string> features = {};  ///< by default, all the other columns
  std::vector<std::string> ignore = {};    ///< left out of that default
  std::vector<std::string> text = {};      ///< read as labels, exactly as they are written
  /// Another table's columns, in place of the four options above: new rows get the same order and
  /// class numbers. Their target may be absent or empty.
  std::optional<CsvColumns> like = {};

  CsvGap missing = CsvGap::refuse;  ///< for an empty cell, and for one of the missing_words
  CsvGap unseen = CsvGap::refuse;   ///< for a label that `like` does not have
  std::vector<std::string> missing_words = {"NA", "N/A", "#N/A", "NaN", "null", "?"};
  DType dtype = DType::f32;  ///< or f64

  // The rest is worked out from the file, unless a message asks for it.
  std::optional<char> separator = {};
  std::optional<char> decimal = {};         ///< '.' or ','
  std::optional<int64_t> header_line = {};  ///< 0 where there is no header
  std::optional<int64_t> last_line = {};
  std::vector<int64_t> skip_lines = {};
  std::vector<std::string> names = {};  ///< one for each column, in place of the header's
};

/// Reads a table of numbers and text labels from a UTF-8 file of up to 2 GiB.
///
///     const CsvTable train = load_csv("iris.csv", {.target = "species"});
///     const CsvTable fresh = load_csv("new.csv", {.like = train.columns});
///
/// What is wrong or ambiguous throws a FileError that names the line, the column, and the option
/// that settles it.
CsvTable load_csv(const std::string& path, const CsvOptions& options);
CsvTable load_csv(const std::string& path);

}  // namespace spool
