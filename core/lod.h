#pragma once

#include <spool/core/base/formatter.h>
#include <spool/core/ref.h>

#include <cstdint>
#include <iosfwd>
#include <span>
#include <string>
#include <vector>

namespace spool {

/// Level-of-detail offsets: which rows form which sequence, outermost level first.
///
/// {{0, 2, 3}, {0, 1, 4, 6}} is two documents, of two sentences and of one, and those sentences
/// have 1, 3 and 2 rows. A Lod never changes, and is cheap to copy. Negative levels count from
/// the end.
class Lod {
 public:
  using Levels = std::vector<std::vector<int64_t>>;

  /// No levels: a dense tensor's.
  Lod() = default;

  /// Each level starts at 0, never decreases, and ends at the next level's count of sequences.
  static Lod from_offsets(const Levels& offsets);
  static Lod from_lengths(Levels lengths);

  Levels offsets() const;
  Levels lengths() const;

  bool empty() const { return !shared_; }
  int levels() const { return shared_ ? count_levels() : 0; }

  /// The offsets of one level, valid as long as a copy of this Lod lives.
  std::span<const int64_t> level(int index) const;
  /// The count of sequences in a level.
  int64_t sequences(int index = -1) const { return std::ssize(level(index)) - 1; }
  /// The count of rows that the last level covers.
  int64_t rows() const { return level(-1).back(); }

  bool operator==(const Lod& other) const { return shared_ == other.shared_ || equals(other); }

  /// For the library's own use: its first `count` levels, and after them `last` if there is one.
  Lod first_levels(int count, std::span<const int64_t> last = {}) const;

 private:
  struct Shared;

  int count_levels() const;
  bool equals(const Lod& other) const;

  detail::Ref<Shared> shared_;
};

/// The offsets, as in "[[0, 2, 5]]". The middle of a long level is left out.
std::string to_string(const Lod& lod);
std::ostream& operator<<(std::ostream& stream, const Lod& lod);

}  // namespace spool

template <>
struct fmt::formatter<spool::Lod> : spool::detail::Formatter<spool::Lod> {};
