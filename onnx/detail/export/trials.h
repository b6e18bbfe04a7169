#pragma once

// Calling a function at several sizes, which shows what follows its free axes.

#include <spool/onnx/detail/export/examples.h>
#include <spool/onnx/detail/export/recording.h>

namespace spool::detail::exporting {

struct Trial {
  std::string sizes;  ///< for messages, as in "batch = 3, time = 8"
  Recording recording;
};

struct Trials {
  /// They ran the same ops, and each free axis has several sizes among them.
  std::vector<Trial> recorded;
  /// The examples, also with other values, and sizes that are not among those above.
  std::vector<Trial> checks;
};

/// Passes over the sizes at which f throws, and refuses an axis that is left with too few.
Trials run_trials(const ListFunction& f, const Inputs& given, const AxisNames& names);

/// Throws a Refusal if the two trials ran different ops.
void require_same_ops(const Trial& a, const Trial& b);

/// Each call of a function under export, and of its graph, draws the same random numbers.
inline constexpr uint64_t trial_seed = 1;

}  // namespace spool::detail::exporting
