#include <spool/autograd/detail/listener.h>
#include <spool/autograd/detail/placement.h>
#include <spool/autograd/operator.h>
#include <spool/core/kernels/primitives/copy.h>

namespace spool {
namespace {

class Transfer final : public Operator {
 public:
  explicit Transfer(Device to) : to_(to) {}
  std::string_view name() const override { return "Transfer"; }
  bool takes_16_bits() const override { return true; }

  Tensor forward(Inputs in) override {
    from_ = in[0].device();
    return Tensor(detail::kernels::move_to(in[0].array(), to_), in[0].lod());
  }

  Gradients backward(const Tensor& grad) override { return {to(grad, from_)}; }

 private:
  Device to_;
  Device from_;
};

bool goes_anywhere(const Tensor& x) { return x.device().is_cpu() && x.rank() == 0; }

[[noreturn]] void refuse_devices(std::string_view op, const Tensor& a, const Tensor& b) {
  throw DeviceError(
      "{}: the operand {} is on {}, but the operand {} is on {}. Move one with to(x, device).", op,
      a.shape(), a.device(), b.shape(), b.device());
}

}  // namespace

Tensor to(const Tensor& x, Device device) {
  return x.device() == device ? x : detail::record_transfer(x, device);
}

Tensor detail::record_transfer(const Tensor& x, Device device) {
  return detail::perform<Transfer>({x}, device);
}

Device detail::common_device(std::string_view op, std::span<const Tensor> operands) {
  const Tensor* first = nullptr;
  for (const Tensor& operand : operands) {
    if (goes_anywhere(operand)) continue;
    if (!first) first = &operand;
    if (operand.device() != first->device()) refuse_devices(op, *first, operand);
  }
  return first ? first->device() : Device();
}

void detail::check_reaches(std::string_view op, const Tensor& operand, const Tensor& target) {
  if (operand.device() != target.device() && !goes_anywhere(operand))
    refuse_devices(op, target, operand);
}

}  // namespace spool
