#pragma once

#include <spool/autograd/detail/listener.h>
#include <spool/autograd/detail/notes.h>

namespace spool::detail {

/// A Listener that can undo what a call has done other than to elements.
class Undoer : public Listener {
 public:
  using Listener::Listener;

  void restore_on_failure(int64_t& number, std::weak_ptr<const void>&& owner) final;
  void restore_on_failure(Notes& notes) final;
  void on_failure(const std::function<void()>& undo) final { undos_.push_back(undo); }

 protected:
  void keep_changes() { old_numbers_.clear(), old_grads_.clear(), undos_.clear(); }
  void undo_changes() noexcept;
  /// For work that may fail while another error is on its way.
  static void try_to(FunctionRef<void()> work) noexcept;

 private:
  struct OldNumber {
    int64_t* number;
    int64_t value;
    std::weak_ptr<const void> owner;
  };
  struct OldGrad {
    Ref<Notes> notes;
    Tensor grad;
    SmallVector<GradRows, 1> rows;
  };

  std::vector<OldNumber> old_numbers_;
  std::vector<OldGrad> old_grads_;
  std::vector<std::function<void()>> undos_;
};

}  // namespace spool::detail
