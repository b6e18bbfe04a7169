#include <spool/ops/detail/family.h>
#include <spool/ops/random/parameters.h>

#include <limits>

namespace spool::detail {

Parameters::Parameters(std::string_view name, std::initializer_list<Operand> given) : name_(name) {
  Inputs tensors;
  for (const Operand& each : given) {
    if (!each.is_tensor()) continue;
    require_floating(name, each.tensor());
    dtype_ = tensors.empty() ? each.dtype() : promote(dtype_, each.dtype());
    batch_ = broadcast_shapes(name, batch_, each.tensor().shape());
    tensors.push_back(each.tensor());
  }
  device_ =
      tensors.empty() ? default_device() : common_device(name, {tensors.data(), tensors.size()});
  for (size_t i = 0; const Operand& each : given) {
    if (!each.is_tensor()) numbers_[i] = each.number().to<double>();
    tensors_[i++] = each.is_tensor() ? each.tensor() : to_tensor(each, dtype_);
  }
}

void Parameters::require(size_t index, const Tensor& is_valid, std::string_view message) {
  if (numbers_[index]) return refuse_any(!is_valid, message);
  tensors_[index] = checked_where(is_valid, tensors_[index], message);
}

void Parameters::require_positive(size_t index, std::string_view message) {
  if (!numbers_[index]) return require(index, tensors_[index] > 0, message);
  if (!(numbers_[index] > 0)) throw ValueError("{}", message);
}

Tensor Parameters::checked(const Tensor& value) const {
  require_defined(name_, value);
  broadcast_shapes(name_, batch_, value.shape());
  return is_floating(value.dtype()) ? value : cast(value, arithmetic_dtype(dtype_));
}

Tensor Parameters::in_dtype(size_t index, DType other) const {
  if (other != DType::f64 || dtype_ == other) return tensors_[index];
  const std::optional<double>& number = numbers_[index];
  return number ? to_tensor(*number, other) : cast(tensors_[index], other);
}

Shape before(Shape draws, const Shape& batch) {
  for (const int64_t size : batch) draws.push_back(size);
  return draws;
}

Tensor ruled_out(const Tensor& is_outside, const Tensor& log_prob) {
  return where(is_outside, -std::numeric_limits<double>::infinity(), log_prob);
}

}  // namespace spool::detail
