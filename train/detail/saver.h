#pragma once

#include <spool/train/detail/ranks.h>

#include <array>
#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

namespace spool::detail {

/// Keeps a Run's checkpoint up to date, however the run ends: by its last step, by leaving the
/// loop, or by SIGINT or SIGTERM. It never puts values that have stopped being finite into the
/// file.
class Saver : Pinned {
 public:
  Saver(const nn::Checkpoint& checkpoint, std::string path, const Ranks& ranks);
  /// Saves the latest step, unless something has written to it since. Its parts may be gone.
  ~Saver();

  /// Comes after each step, and saves if that is due. Returns the signal that asks to stop, or 0.
  int note_step(int64_t step, bool is_last);

 private:
  using Clock = std::chrono::steady_clock;

  void save(const TensorMap& entries);
  void save_latest() noexcept;
  void watch();

  const nn::Checkpoint& checkpoint_;
  std::string path_;
  const Ranks& ranks_;
  std::vector<std::string> finite_at_first_;
  Clock::time_point next_save_;  ///< at first past, so that a bad path shows after one step

  // The latest step, if it is not in the file. The handles keep its values alive.
  TensorMap unsaved_;
  uint64_t writes_ = 0;
  int64_t step_ = 0;

  Clock::time_point last_step_at_ = Clock::now();
  Clock::duration longest_step_{};
  std::array<void (*)(int), 2> earlier_handlers_{};
  int64_t process_;
  struct Watch {
    std::mutex mutex;  ///< of all the above
    std::condition_variable woken;
    bool is_over = false;
    std::thread thread;
  };
  std::unique_ptr<Watch> watch_ = std::make_unique<Watch>();
};

}  // namespace spool::detail
