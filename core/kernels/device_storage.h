#pragma once

#include <spool/core/kernels/attachment.h>

namespace spool::detail::kernels {

/// A block of a device's memory. Once a user's code has asked for its elements, it also has a
/// mirror of them on the CPU.
class DeviceStorage final : public Storage {
 public:
  DeviceStorage(Attachment& attachment, size_t bytes, bool late);
  ~DeviceStorage() override;

  static DeviceStorage& of(const Array& array) {
    return static_cast<DeviceStorage&>(array.storage());
  }
  Buffer buffer() const { return buffer_; }

  void adopt(Storage& block) override;
  std::byte* expose(bool for_writing) override;
  /// Comes before each instruction on this memory, and sends it what was written to the mirror.
  void prepare(bool for_writing);

  /// Between a dense array on the CPU and the bytes from `offset` on.
  void upload(const Array& from, int64_t offset);
  void download(const Array& to, int64_t offset);

 private:
  enum class Newer : uint8_t { device, neither, mirror };

  void dispose() override { delete this; }
  void send(std::span<const std::byte> from, int64_t offset);
  void fetch(std::span<std::byte> to, int64_t offset);

  Attachment& attachment_;
  Buffer buffer_;
  Ref<Storage> mirror_;
  Newer newer_ = Newer::device;
};

}  // namespace spool::detail::kernels
