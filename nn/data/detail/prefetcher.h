#pragma once

#include <spool/autograd/tensor.h>
#include <spool/core/system/detail/process.h>

#include <atomic>
#include <condition_variable>
#include <functional>
#include <future>
#include <map>
#include <mutex>
#include <thread>
#include <vector>

namespace spool::detail {

/// Makes the batches from `first` up to `end` on worker threads, and hands them out in order. No
/// more than `depth` are begun and not yet taken.
class Prefetcher : Pinned {
 public:
  using Batch = std::vector<Tensor>;
  using Make = std::function<Batch(int64_t number, const std::atomic<bool>& unwanted)>;

  Prefetcher(Make make, int64_t first, int64_t end, int workers, int64_t depth);
  ~Prefetcher() { stop(); }

  /// In a forked child it has no workers, and its locks may be held. It is then left as it is.
  bool is_inherited() const { return process_ != process_id(); }

  /// Waits for the next batch, or throws what its making threw.
  Batch take();

 private:
  void work();
  void stop();

  int64_t process_ = process_id();
  Make make_;
  int64_t taken_, begun_, end_, depth_;
  std::map<int64_t, std::future<Batch>> batches_;
  std::atomic<bool> stopping_ = false;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<std::thread> workers_;
};

}  // namespace spool::detail
