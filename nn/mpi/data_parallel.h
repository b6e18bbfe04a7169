#pragma once

#include <spool/nn/checkpoint.h>
#include <spool/nn/module.h>
#include <spool/nn/mpi/group.h>

#include <memory>
#include <optional>
#include <string>

namespace spool::detail {
class Averager;
}

namespace spool::mpi {

struct DataParallelOptions {
  int64_t bucket_bytes = 1 << 20;  ///< gradients are sent once they add up to this much
  bool broadcast_buffers = true;   ///< each backward pass also hands round rank 0's buffers
};

/// While it lives, backward() averages a module's gradients over the ranks:
///
///     mpi::Group group;
///     mpi::DataParallel parallel(group, net, loader);
///
/// The module is called and trained as before. Where each rank's loss is a mean over its part of a
/// batch, every grad() gains what one process would find for the whole batch. A parameter that no
/// rank used gains nothing. All ranks run as many backward passes through the module, and make the
/// calls below together.
///
/// The group, the module and the loader must stay where they are for as long as it is used.
class DataParallel : detail::Pinned {
 public:
  /// Refuses modules whose parameters or buffers differ in name, shape, dtype or being frozen.
  /// Copies rank 0's values to the other ranks, and gives each of those a random stream of its own.
  /// All ranks go to one instruction set. They weigh the same.
  DataParallel(const Group& group, nn::Module& module, DataParallelOptions options = {});
  /// Also shards the loader. A rank weighs as much as it has samples of the latest batch.
  DataParallel(const Group& group, nn::Module& module, nn::Batcher& loader,
               DataParallelOptions options = {});
  ~DataParallel();

  /// Sets this rank's weight, until the next call: the count that its loss is a mean over, such as
  /// its tokens. Returns the sum of all the ranks' counts.
  double weigh(double count);

  /// The mean of the ranks' values by those weights, off the tape. For a loss, it is the batch's.
  [[nodiscard]] Tensor mean(const Tensor& value) const;

  /// While it is off, backward passes send nothing. Their gradients are kept back, and reach grad()
  /// with those of the next pass that does sync. zero_grad() drops them.
  void set_sync(bool on);

  /// Stands for backward() on a rank that has no loss, or one that depends on no parameter. For a
  /// pass through several wrappers, call each one's, in the order of their making.
  void skip_backward();

  /// Rank 0 writes the checkpoint, with every rank's random state. If it cannot, all ranks throw.
  void save(const nn::Checkpoint& checkpoint, const std::string& path) const;
  /// Every rank reads it. It may come from any number of ranks, or from Checkpoint::save.
  void load(nn::Checkpoint& checkpoint, const std::string& path) const;

 private:
  double share() const;

  const Group& group_;
  const nn::Batcher* loader_ = nullptr;
  std::optional<double> weighed_share_;
  std::unique_ptr<detail::Averager> averager_;  ///< a group of one needs none
};

}  // namespace spool::mpi
