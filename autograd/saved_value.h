#pragma once

#include <spool/autograd/tensor.h>

namespace spool::detail {

struct Edit;
struct Rewinds;

/// A tensor as it was at one time. A write with recording on keeps what it overwrites, for as long
/// as one of these may need it.
class SavedValue {
 public:
  explicit SavedValue(Tensor saved) : tensor(std::move(saved)) {}
  SavedValue(SavedValue&&) noexcept = default;
  SavedValue& operator=(SavedValue&&) = delete;
  ~SavedValue() {
    if (!storage_) return;
    const bool was_last = !next_edit_ && --storage_->early_savers == 0;
    if (next_edit_ || (was_last && storage_->journal.load())) leave_journal();
  }

  /// Makes now the time. Unless the tensor is a leaf that trains, it gets a handle of its own,
  /// since a write gives the others a new edge, which may lead back here.
  void seal();
  bool is_current() const {
    return !storage_ ||
           (storage_.get() == &tensor.array().storage() && version_ == storage_->version());
  }
  /// The values at that time, on the edge of that time. Undefined if a write off the tape has
  /// spoilt them. A caller that goes from later values to earlier ones saves time with `rewinds`.
  Tensor restored(Rewinds* rewinds = nullptr) const;

  Tensor tensor;

 private:
  void leave_journal();

  Ref<Storage> storage_;
  Ref<Edit> next_edit_;  // the first after its time, unless there was no journal then
  uint64_t version_ = 0;
};

}  // namespace spool::detail
