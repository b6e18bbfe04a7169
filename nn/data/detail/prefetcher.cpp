#include <spool/core/parallel.h>
#include <spool/nn/data/detail/prefetcher.h>

namespace spool::detail {

Prefetcher::Prefetcher(Make make, int64_t first, int64_t end, int workers, int64_t depth)
    : make_(std::move(make)), taken_(first), begun_(first), end_(end), depth_(depth) {
  try {
    for (int i = 0; i < workers; ++i) workers_.emplace_back(&Prefetcher::work, this);
  } catch (...) {
    stop();
    throw;
  }
}

void Prefetcher::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void Prefetcher::work() {
  const ThreadLimit alone(1);
  while (true) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return stopping_ || begun_ - taken_ < depth_; });
    if (stopping_ || begun_ == end_) return;
    const int64_t number = begun_++;
    std::packaged_task<Batch()> task([&] { return make_(number, stopping_); });
    batches_[number] = task.get_future();
    lock.unlock();
    changed_.notify_all();
    task();
  }
}

Prefetcher::Batch Prefetcher::take() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return batches_.contains(taken_); });
  std::future<Batch> batch = std::move(batches_.extract(taken_).mapped());
  lock.unlock();
  batch.wait();
  lock.lock();
  ++taken_;
  changed_.notify_all();
  return batch.get();
}

}  // namespace spool::detail
