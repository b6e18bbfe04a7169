#pragma once

#include <spool/autograd/detail/sink.h>
#include <spool/nn/module.h>
#include <spool/nn/mpi/data_parallel.h>
#include <spool/nn/mpi/detail/connection.h>

#include <unordered_map>

namespace spool::detail {

/// What a module's state_dict() holds beside its parameters.
TensorMap buffers_of(const nn::Module& module);

/// Stands between the engine and a module's grad()s. It gathers each gradient, times this rank's
/// share, in a bucket; sums each bucket over the ranks as soon as it is full; and adds the sums to
/// the grad()s when the pass ends.
class Averager final : public GradientSink {
 public:
  Averager(const nn::Module& module, mpi::DataParallelOptions options,
           std::function<double()> share);
  ~Averager() override;

  void begin_pass(FunctionRef<bool(const Tensor&)> reaches, bool creates_graph) override;
  void take(const TensorImpl& leaf, const Tensor& grad) override;
  void end_pass() override;

  bool syncing = true;  ///< if not, the buckets keep what they have for a later pass

 private:
  struct Slot {
    Tensor parameter;
    Tensor own = {}, sum = {};  ///< windows on its bucket, while it is not frozen
    size_t bucket = 0;
    bool awaited = false;  ///< in this pass
    bool filled = false;   ///< since the last sum
  };

  /// Gradients of one dtype, followed by one element for each that counts the ranks that had it.
  struct Bucket {
    std::vector<Slot*> slots;
    Tensor own = {}, sum = {};
    int awaited = 0;
  };

  bool plan_fits() const;
  void plan();
  void lay_out(Bucket& bucket, size_t index);
  void send(Bucket& bucket);
  static void deliver(const Bucket& bucket);

  static inline int64_t made = 0;

  Connection& connection_ = Connection::open();
  const nn::Module& module_;
  mpi::DataParallelOptions options_;
  std::function<double()> current_share_;

  std::vector<Slot> slots_;
  std::unordered_map<const TensorImpl*, Slot*> slot_of_;
  std::vector<Bucket> buckets_;  ///< in the order of sending, which is the same on every rank
  std::vector<Tensor> buffers_;
  std::string call_;  ///< what a pass announces; it tells one plan from another

  // Of the current pass.
  double share_ = 0;
  std::optional<Connection::Ticket> ticket_;  ///< if it syncs
  size_t sent_ = 0;
};

}  // namespace spool::detail
