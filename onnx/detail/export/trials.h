#pragma once

// Calling a function at many sizes, which shows what follows its free axes.

#include <spool/onnx/detail/export/examples.h>
#include <spool/onnx/detail/export/recording.h>

namespace spool::detail::exporting {

using Sizes = std::vector<int64_t>;  ///< one for each free axis

struct Trial {
  std::string sizes;  ///< for messages, as in "batch = 3, time = 8"
  Recording recording;
};

/// Sizes at which the graph is not known to be right until it has been compared with the function.
struct Doubt {
  Sizes sizes;
  double elements;  ///< that a call makes there
  /// The same for those that run the same ops. Empty for the ops of the recorded trials.
  std::string ops;
};

/// It passes over the sizes at which f throws.
class Trials {
 public:
  static constexpr int64_t every_size_up_to = 1024;
  /// So many calls of sweep() try each axis at all of those.
  static constexpr int parts = 7;

  /// Records at sizes near the examples', and at some far beyond. Refuses an axis that has too few.
  Trials(const ListFunction& f, const Inputs& given, const AxisNames& names, int64_t largest_size);

  /// Records at more sizes.
  void sweep(int part);
  /// Throws a Refusal if f runs other ops there than in the recorded trials.
  void require_same_ops(const Sizes& sizes);

  const Examples examples;
  /// They ran the same ops.
  std::vector<Trial> recorded;
  size_t near = 0;  ///< the first so many of them are near the examples
  /// The examples come first.
  std::vector<Doubt> doubts;

 private:
  struct Point;

  Trial run(const Sizes& sizes, const Tracing& options = {});
  std::vector<Point> walk(std::vector<std::string>& failures);
  void try_sizes(const Sizes& sizes, int64_t most_work = INT64_MAX);
  void try_pairs(size_t axis, size_t other, int64_t most_work);
  void doubt(const Sizes& sizes, const Recording& recording);

  CallRecorder recorder_;
  int64_t largest_size_;
  Sizes base_;  // of the first that is recorded
  std::set<Sizes> doubted_;
};

/// Each call of a function under export, and of its graph, draws the same random numbers.
inline constexpr uint64_t trial_seed = 1;

}  // namespace spool::detail::exporting
