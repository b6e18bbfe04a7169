#pragma once

#include <spool/nn/checkpoint.h>
#include <spool/nn/module.h>

#include <memory>
#include <string>

namespace spool::detail {

/// The processes of a Run. This one is a single process, and spool::mpi has the subclass for more.
class Ranks {
 public:
  /// Unless null, it makes the Ranks of each new Run.
  static inline std::unique_ptr<Ranks> (*make)() = nullptr;

  virtual ~Ranks() = default;

  virtual int rank() const { return 0; }
  virtual int size() const { return 1; }
  virtual Device own_device(const std::string& name) const { return name; }

  /// From here on, backward() averages the gradients, and each rank takes a part of each batch.
  virtual void share(nn::Module& /*model*/, nn::Batcher* /*loader*/) {}
  virtual double batch_loss(const Tensor& loss) const { return loss.item<double>(); }
  /// The greatest of the ranks' numbers, so that all act on what one has seen.
  virtual int agree(int number) const { return number; }

  virtual void save(const nn::Checkpoint& checkpoint, const std::string& path) const {
    checkpoint.save(path);
  }
  virtual void load(nn::Checkpoint& checkpoint, const std::string& path) const {
    checkpoint.load(path);
  }
};

}  // namespace spool::detail
