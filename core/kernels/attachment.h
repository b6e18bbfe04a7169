#pragma once

#include <spool/core/kernels/backend.h>

#include <map>
#include <mutex>
#include <vector>

namespace spool::detail::kernels {

/// All that the process has of one device: its back end, and a pool of its memory. It is never
/// destroyed, so a tensor can be freed at any time, and no driver is called while it unloads.
class Attachment {
 public:
  Attachment(std::string device_name, DeviceOffer device_offer)
      : name(std::move(device_name)), offer(std::move(device_offer)) {}

  /// Opened by the first call.
  Backend& backend();
  void run_as_one(FunctionRef<void()> enqueue);
  /// Backend::wait, if there is one yet.
  void wait();

  /// A pooled block. Throws MemoryError. Work runs in order, so a block that is given back can be
  /// taken again at once.
  Buffer take(size_t bytes);
  void give_back(Buffer buffer, size_t bytes);
  void release_cached();
  MemoryUse memory_use();
  void reset_peak();

  const std::string name;
  const DeviceOffer offer;
  /// Held around each call of the back end.
  std::recursive_mutex mutex;

 private:
  std::unique_ptr<Backend> backend_;
  std::map<size_t, std::vector<Buffer>> cached_;  // by the class of their size
  MemoryUse use_;
};

/// For a device other than the CPU.
Attachment& attachment_of(Device device);
std::span<Attachment* const> attachments();

}  // namespace spool::detail::kernels
