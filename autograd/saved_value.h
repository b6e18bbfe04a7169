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
  SavedValue(SavedValue&& other) noexcept
      : tensor(std::move(other.tensor)),
        storage_(std::exchange(other.storage_, nullptr)),
        next_edit_(std::move(other.next_edit_)),
        version_(other.version_) {}
  SavedValue& operator=(SavedValue&&) = delete;
  ~SavedValue() {
    if (storage_) leave();
  }

  /// Makes now the time. Unless the tensor is a leaf that trains, it gets a handle of its own,
  /// since a write gives the others a new edge, which may lead back here.
  void seal();
  bool is_current() const {
    return !storage_ || (storage_ == &tensor.array().storage() && version_ == storage_->version());
  }
  /// The values at that time, on the edge of that time. Undefined if a write off the tape has
  /// spoilt them. A caller that goes from later values to earlier ones saves time with `rewinds`.
  Tensor restored(Rewinds* rewinds = nullptr) const;

  Tensor tensor;

 private:
  void leave();
  void copy_borrowed();
  void join_journal();
  void leave_journal(bool is_counted);

  Storage* storage_ = nullptr;
  Ref<Edit> next_edit_;  // the first after its time, unless there was no journal then
  uint64_t version_ = 0;
};

/// Gives all of a tensor's handles other elements. Whatever has saved the old ones is stale.
void give_memory(const Tensor& tensor, Array array);

}  // namespace spool::detail
