#include <spool/core/kernels/device_storage.h>

namespace spool::detail {

Ref<Storage> Storage::make_on_device(Device device, size_t bytes, DType dtype, bool late) {
  if (dtype == DType::f64 && !has_float64(device))
    throw DTypeError("{} has no float64. Use float32 there, or the CPU.", describe(device));
  return Ref<Storage>(new kernels::DeviceStorage(kernels::attachment_of(device), bytes, late));
}

}  // namespace spool::detail

namespace spool::detail::kernels {

Buffer buffer_of(const Array& array) { return DeviceStorage::of(array).buffer(); }

DeviceStorage::DeviceStorage(Attachment& attachment, size_t bytes, bool late)
    : Storage(nullptr, bytes, false, false, late),
      attachment_(attachment),
      buffer_(late ? nullptr : attachment.take(bytes)) {}

DeviceStorage::~DeviceStorage() {
  if (buffer_) attachment_.give_back(buffer_, bytes());
}

void DeviceStorage::adopt(Storage& block) {
  std::swap(buffer_, static_cast<DeviceStorage&>(block).buffer_);
  point_at(nullptr);
}

std::byte* DeviceStorage::expose(bool for_writing) {
  const std::scoped_lock lock(attachment_.mutex);
  if (for_writing) attachment_.wait();
  if (!mirror_) mirror_ = Storage::make(bytes());
  if (newer_ == Newer::device) {
    fetch({mirror_->data(), bytes()}, 0);
    newer_ = Newer::neither;
  }
  if (for_writing) newer_ = Newer::mirror;
  return mirror_->data();
}

void DeviceStorage::prepare(bool for_writing) {
  if (newer_ == Newer::mirror) {
    send({mirror_->data(), bytes()}, 0);
    newer_ = Newer::device;  // a span that is still written to no longer counts
  }
  if (for_writing) newer_ = Newer::device;
}

void DeviceStorage::upload(const Array& from, int64_t offset) {
  const std::scoped_lock lock(attachment_.mutex);
  prepare(true);
  send({from.bytes(), static_cast<size_t>(from.numel() * size_of(from.dtype()))}, offset);
}

void DeviceStorage::download(const Array& to, int64_t offset) {
  const std::scoped_lock lock(attachment_.mutex);
  prepare(false);
  fetch({to.bytes(), static_cast<size_t>(to.numel() * size_of(to.dtype()))}, offset);
}

void DeviceStorage::send(std::span<const std::byte> from, int64_t offset) {
  if (from.empty()) return;
  attachment_.backend().memory().upload(buffer_, offset, from);
  ++device_traffic.uploads;
}

void DeviceStorage::fetch(std::span<std::byte> to, int64_t offset) {
  attachment_.wait();
  if (to.empty()) return;
  attachment_.backend().memory().download(to, buffer_, offset);
  ++device_traffic.downloads;
}

}  // namespace spool::detail::kernels
