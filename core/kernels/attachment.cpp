#include <spool/core/kernels/attachment.h>
#include <spool/core/kernels/device_clock.h>
#include <spool/core/system/detail/process.h>
#include <spool/core/system/detail/size_classes.h>

#include <algorithm>
#include <array>
#include <cstdio>

namespace spool::detail::kernels {
namespace {

constinit std::array<Attachment*, 255> attached = {};
constinit std::atomic<size_t> attached_count = 0;

// A forked child has none of a driver's threads, and would wait for them for ever.
constinit std::atomic<bool> drivers_are_lost = false;
[[maybe_unused]] const bool lose_drivers_in_child =
    on_fork(nullptr, nullptr, [] { drivers_are_lost = attached_count > 0; });

// A driver's own threads must be idle before the destructors of statics run, and those of the main
// thread's variables come first. This is also the last chance to tell of a failed check.
struct FinishOnExit {
  ~FinishOnExit() {
    try {
      synchronize();
    } catch (const std::exception& error) {
      std::fprintf(stderr, "spool: queued work failed, and nothing waited for it: %s\n",
                   error.what());
    }
  }
};

double mebibytes(size_t bytes) { return static_cast<double>(bytes) / (1 << 20); }

}  // namespace

Device attach(std::string name, DeviceOffer offer) {
  static constinit std::mutex mutex;
  const std::scoped_lock lock(mutex);
  if (attached_count == attached.size())
    throw DeviceError("there are more than {} devices", attached.size());
  attached[attached_count] = new Attachment(std::move(name), std::move(offer));
  return Device(static_cast<DeviceId>(++attached_count));
}

Attachment& attachment_of(Device device) { return *attached[static_cast<size_t>(device.id()) - 1]; }

std::span<Attachment* const> attachments() { return {attached.data(), attached_count}; }

int64_t bytes_in_use_on_devices() {
  int64_t bytes = 0;
  for (Attachment* attachment : attachments()) bytes += attachment->memory_use().in_use;
  return bytes;
}

Backend& Attachment::backend() {
  if (drivers_are_lost)
    throw DeviceError("a forked child cannot use {}. Fork before the first use of a device.", name);
  thread_local const bool is_main = is_main_thread();
  if (is_main) thread_local const FinishOnExit finish;
  const std::scoped_lock lock(mutex);
  if (!backend_) backend_ = offer.open();
  return *backend_;
}

void Attachment::run_as_one(FunctionRef<void()> enqueue) {
  const std::scoped_lock lock(mutex);
  backend().run_as_one(enqueue);
}

void Attachment::wait() {
  if (drivers_are_lost) return;
  const std::scoped_lock lock(mutex);
  if (backend_) backend_->wait();
}

Buffer Attachment::take(size_t bytes) {
  const std::scoped_lock lock(mutex);
  const size_t size_class = class_of(std::min(bytes, largest_block));
  const size_t size = class_size(size_class);
  Buffer buffer = nullptr;
  if (std::vector<Buffer>& blocks = cached_[size_class]; !blocks.empty()) {
    buffer = blocks.back();
    blocks.pop_back();
    use_.cached -= static_cast<int64_t>(size);
  }
  if (!buffer) buffer = backend().memory().allocate(size);
  if (!buffer) {
    release_cached();
    buffer = backend().memory().allocate(size);
  }
  if (!buffer) {
    throw MemoryError("cannot allocate {} bytes ({:.1f} MiB) on {}; {:.1f} MiB are in use there",
                      bytes, mebibytes(bytes), name, mebibytes(use_.in_use));
  }
  use_.in_use += static_cast<int64_t>(size);
  use_.peak = std::max(use_.peak, use_.in_use);
  return buffer;
}

void Attachment::give_back(Buffer buffer, size_t bytes) {
  const std::scoped_lock lock(mutex);
  const size_t size_class = class_of(bytes);
  cached_[size_class].push_back(buffer);
  use_.in_use -= static_cast<int64_t>(class_size(size_class));
  use_.cached += static_cast<int64_t>(class_size(size_class));
}

void Attachment::release_cached() {
  const std::scoped_lock lock(mutex);
  for (auto& [size_class, blocks] : cached_) {
    for (; !blocks.empty(); blocks.pop_back()) {
      backend().memory().release(blocks.back());
      use_.cached -= static_cast<int64_t>(class_size(size_class));
    }
  }
}

MemoryUse Attachment::memory_use() {
  const std::scoped_lock lock(mutex);
  return use_;
}

void Attachment::reset_peak() {
  const std::scoped_lock lock(mutex);
  use_.peak = use_.in_use;
}

}  // namespace spool::detail::kernels
