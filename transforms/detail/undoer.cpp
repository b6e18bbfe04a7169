#include <spool/transforms/detail/undoer.h>

namespace spool::detail {

void Undoer::try_to(FunctionRef<void()> work) noexcept {
  try {
    work();
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): another is on its way
  }
}

void Undoer::undo_changes() noexcept {
  for (; !undos_.empty(); undos_.pop_back()) try_to(undos_.back());
  for (; !old_numbers_.empty(); old_numbers_.pop_back()) {
    const auto& [number, value, owner] = old_numbers_.back();
    if (!owner.expired()) *number = value;
  }
  for (; !old_grads_.empty(); old_grads_.pop_back()) {
    auto& [notes, grad, rows] = old_grads_.back();
    notes->replace_grad(grad);
    for (const GradRows& some : rows) notes->listed_rows += some.ids.numel();
    notes->grad_rows = std::move(rows);
  }
}

void Undoer::restore_on_failure(int64_t& number, std::weak_ptr<const void>&& owner) {
  old_numbers_.emplace_back(&number, number, std::move(owner));
}

void Undoer::restore_on_failure(Notes& notes) {
  const std::scoped_lock lock(notes.grad_mutex);
  old_grads_.push_back({Ref<Notes>::share(notes), notes.grad, notes.grad_rows});
}

}  // namespace spool::detail
