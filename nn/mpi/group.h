#pragma once

#include <spool/core/base/pinned.h>
#include <spool/nn/data/data_loader.h>

#include <optional>
#include <vector>

namespace spool::detail {
class Connection;
}

namespace spool::mpi {

/// Ranks that do not agree: on the model, on the data, or on which call comes next.
struct RankError : detail::FormattedError {
  using FormattedError::FormattedError;
};

enum class Reduce { sum, mean, min, max };

struct GroupOptions {
  bool quiet = false;  ///< while the group lives, only rank 0's standard output is shown
  /// A rank that has waited so many seconds for others names them, and ends the job. By default it
  /// is SPOOL_RANK_PATIENCE from the environment, or else half an hour.
  std::optional<double> patience = {};
};

/// All the processes that mpirun started. A program started without it is a group of one.
///
/// Every rank makes the same calls in the same order, from one thread at a time; where they do
/// not, all of them get a RankError. Results are new tensors, off the tape, with the same bits on
/// every rank. A rank that ends while the others go on ends the job, with a non-zero status.
///
/// Tensors travel through the CPU, and a result lies on the device of what this rank gave.
class Group : detail::Pinned {
 public:
  /// Starts MPI, which then ends with the program, or joins it if the program has started it. Ranks
  /// on one machine share its cores, unless a count of threads has been chosen.
  explicit Group(GroupOptions options = {});
  ~Group();

  int rank() const;
  int size() const;

  /// This rank's device of a kind, such as "cuda": the ranks of a machine take its devices in turn.
  /// A name with a number gives that device on every rank.
  Device own_device(std::string_view name) const;

  /// Returns when every rank has called it.
  void barrier() const;

  /// The root's x, with its shape, dtype and LoD. On the other ranks x may be undefined.
  [[nodiscard]] Tensor broadcast(const Tensor& x, int root = 0) const;

  /// Combines the ranks' tensors, which have one shape and dtype, element by element. A sum of
  /// integers is int64, a mean of them is refused, and NaN propagates. The result has x's LoD.
  [[nodiscard]] Tensor all_reduce(const Tensor& x, Reduce how = Reduce::sum) const;

  /// Every rank's x, in the order of the ranks. Their shapes, dtypes and LoDs may differ.
  [[nodiscard]] std::vector<Tensor> all_gather(const Tensor& x) const;

  /// The mean of a metric, where this rank's value counts `weight` times. A value of no weight may
  /// be NaN. Where all the weights are 0, so is the mean.
  [[nodiscard]] double mean(double value, double weight = 1) const;

  /// Makes the loader hand out this rank's part of each batch, in rank 0's order. Refuses loaders
  /// with different options, positions or sizes of data.
  void shard(nn::Batcher& loader) const;

 private:
  detail::Connection& connection_;
  int standard_output_ = -1;  ///< put aside, on a rank that is kept quiet
};

}  // namespace spool::mpi
