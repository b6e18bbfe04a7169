#pragma once

#include <spool/spool.h>
#ifdef EXAMPLE_ON_RANKS
#include <spool/mpi.h>
#endif

#include <optional>
#include <string>

namespace example {

#ifdef EXAMPLE_ON_RANKS

/// The processes of a run under mpirun. Rank 0 alone prints.
class Ranks {
 public:
  int rank() const { return group_.rank(); }
  int size() const { return group_.size(); }
  spool::Device own_device(const std::string& name) const { return group_.own_device(name); }

  /// From here on, each rank takes a part of each batch, and backward() averages the gradients.
  void share(spool::nn::Module& model, spool::nn::Batcher& loader) {
    parallel_.emplace(group_, model, loader);
  }

  double batch_loss(const spool::Tensor& loss) const {
    return parallel_.value().mean(loss).item<double>();
  }

  /// The greatest of the ranks' numbers, so that all act on what one has seen.
  int agree(int number) const {
    return group_.all_reduce(spool::tensor(number), spool::mpi::Reduce::max).item<int>();
  }

  void save(const spool::nn::Checkpoint& checkpoint, const std::string& path) const {
    parallel_.value().save(checkpoint, path);
  }
  void load(spool::nn::Checkpoint& checkpoint, const std::string& path) const {
    parallel_.value().load(checkpoint, path);
  }

 private:
  spool::mpi::Group group_{{.quiet = true}};
  std::optional<spool::mpi::DataParallel> parallel_;
};

#else

/// The same for a program without MPI.
struct Ranks {
  int rank() const { return 0; }
  int size() const { return 1; }
  spool::Device own_device(const std::string& name) const { return name; }
  void share(spool::nn::Module& /*model*/, spool::nn::Batcher& /*loader*/) {}
  double batch_loss(const spool::Tensor& loss) const { return loss.item<double>(); }
  int agree(int number) const { return number; }
  void save(const spool::nn::Checkpoint& checkpoint, const std::string& path) const {
    checkpoint.save(path);
  }
  void load(spool::nn::Checkpoint& checkpoint, const std::string& path) const {
    checkpoint.load(path);
  }
};

#endif

}  // namespace example
