#include <spool/autograd/guards.h>
#include <spool/core/system/detail/process.h>
#include <spool/ops/elementwise/compare.h>
#include <spool/ops/reducing/reductions.h>
#include <spool/train/detail/saver.h>

#include <csignal>
#include <cstdlib>

namespace spool::detail {
namespace {

using namespace std::chrono_literals;

std::atomic<int> noted_signal = 0;

void note_signal(int signal) {
  if (noted_signal.exchange(signal) != 0) std::_Exit(128 + signal);
}

bool is_all_finite(const Tensor& x) {
  return !is_floating(x.dtype()) || all(isfinite(x.detach())).item<bool>();
}

uint64_t count_writes(const TensorMap& entries) {
  uint64_t count = 0;
  for (const auto& [key, tensor] : entries) count += tensor.array().storage().version();
  return count;
}

}  // namespace

Saver::Saver(const nn::Checkpoint& checkpoint, std::string path, const Ranks& ranks)
    : checkpoint_(checkpoint), path_(std::move(path)), ranks_(ranks), process_(process_id()) {
  for (const auto& [key, tensor] : checkpoint.entries()) {
    if (key.starts_with("model.") && is_all_finite(tensor)) finite_at_first_.push_back(key);
  }
  watch_->thread = std::thread(&Saver::watch, this);
  noted_signal = 0;
  earlier_handlers_ = {std::signal(SIGINT, note_signal), std::signal(SIGTERM, note_signal)};
}

Saver::~Saver() {
  if (process_id() == process_) {
    std::unique_lock lock(watch_->mutex);
    watch_->is_over = true;
    lock.unlock();
    watch_->woken.notify_one();
    watch_->thread.join();
    // One rank that fails cannot count on the others.
    if (ranks_.size() == 1 || std::uncaught_exceptions() == 0) save_latest();
  } else {
    std::ignore = watch_.release();  // a forked child has no such thread
  }
  std::signal(SIGINT, earlier_handlers_[0]);
  std::signal(SIGTERM, earlier_handlers_[1]);
  if (const int signal = noted_signal.exchange(0); signal != 0 && ranks_.size() == 1) {
    std::fflush(nullptr);
    std::raise(signal);
  }
}

int Saver::note_step(int64_t step, bool is_last) {
  const std::scoped_lock lock(watch_->mutex);
  longest_step_ = std::max(longest_step_, Clock::now() - last_step_at_);
  step_ = step;
  unsaved_ = checkpoint_.entries();
  writes_ = count_writes(unsaved_);
  const int signal = ranks_.agree(noted_signal);
  if (is_last || signal != 0 || ranks_.agree(Clock::now() >= next_save_) != 0)
    save(std::exchange(unsaved_, {}));
  last_step_at_ = Clock::now();
  return signal;
}

// Once a second, or less often where saving would take over a fiftieth of the time.
void Saver::save(const TensorMap& entries) {
  const Clock::time_point start = Clock::now();
  for (const auto& [key, tensor] : entries) {
    const bool was_finite =
        key.starts_with("optimizer.") || std::ranges::binary_search(finite_at_first_, key);
    if (was_finite && !is_all_finite(tensor)) {
      throw ValueError(
          "Run: training has diverged: at step {}, {:?} is not finite. {:?} stays as it was.",
          step_, key, path_);
    }
  }
  ranks_.save(nn::Checkpoint::of_entries(entries), path_);
  next_save_ = start + std::max<Clock::duration>(1s, 50 * (Clock::now() - start));
}

void Saver::save_latest() noexcept {
  try {
    const TensorMap live = std::exchange(unsaved_, {});
    if (live.empty() || ranks_.agree(count_writes(live) != writes_) != 0) return;
    // The program's own thread may be running, so the copy counts only if nothing wrote meanwhile.
    const TensorMap copy = clone(live);
    if (count_writes(live) == writes_) save(copy);
  } catch (const std::exception& error) {
    std::fprintf(stderr, "spool: step %lld was not saved: %s\n", static_cast<long long>(step_),
                 error.what());
  }
}

// A signal waits for the step that is under way. If none comes, the program has left its loop.
void Saver::watch() {
  std::unique_lock lock(watch_->mutex);
  const auto is_over = [&] { return watch_->is_over; };
  while (noted_signal == 0) {
    if (watch_->woken.wait_for(lock, 100ms, is_over)) return;
  }
  const auto patience = std::max<Clock::duration>(step_ == 0 ? 10s : 1s, 3 * longest_step_);
  if (watch_->woken.wait_for(lock, patience, is_over)) return;
  if (ranks_.size() == 1) save_latest();
  std::fflush(nullptr);
  std::_Exit(128 + noted_signal);
}

}  // namespace spool::detail
