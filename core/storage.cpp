#include <spool/core/storage.h>

namespace spool::detail {
namespace {

class LateStorage final : public Storage {
 public:
  explicit LateStorage(size_t bytes) : Storage(nullptr, bytes, false, false, true) {}

  void adopt(Storage& block) override {
    memory_ = Ref<Storage>::share(block);
    point_at(block.data());
  }

 private:
  void dispose() override { delete this; }

  Ref<Storage> memory_;
};

}  // namespace

Ref<Storage> Storage::make_on(Device device, size_t bytes, DType dtype) {
  return device.is_cpu() ? make(bytes) : make_on_device(device, bytes, dtype, false);
}

Ref<Storage> Storage::make_late(Device device, size_t bytes, DType dtype) {
  if (!device.is_cpu()) return make_on_device(device, bytes, dtype, true);
  return Ref<Storage>(new LateStorage(bytes));
}

void Storage::refuse_as_late() {
  throw ValueError(
      "the tensor has no values: a compiled function on another thread is still making it, or a "
      "function has kept it from a call by onnx::save, which computes nothing");
}

uint32_t Storage::mark() {
  static constinit std::atomic<uint32_t> marks = 0;
  for (uint32_t none = 0; mark_ == 0; none = 0) mark_.compare_exchange_strong(none, ++marks);
  return mark_;
}

}  // namespace spool::detail
