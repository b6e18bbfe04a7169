#pragma once

#include <spool/ops/elementwise/operand.h>

#include <array>
#include <initializer_list>
#include <optional>
#include <string_view>

namespace spool::detail {

/// The parameters of a distribution: floating tensors or numbers, which broadcast together.
class Parameters {
 public:
  /// The parameters of this, and then those of another of its kind.
  template <size_t Count>
  std::array<Tensor, 2 * Count> beside(const Parameters& other) const {
    std::array<Tensor, 2 * Count> all;
    for (size_t i = 0; i < Count; ++i) {
      all[i] = in_dtype(i, other.dtype_);
      all[Count + i] = other.in_dtype(i, dtype_);
    }
    return all;
  }

 protected:
  Parameters(std::string_view name, std::initializer_list<Operand> given);

  const Tensor& parameter(size_t index) const { return tensors_[index]; }
  const Shape& batch() const { return batch_; }
  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  /// See checked_where().
  void require(size_t index, const Tensor& is_valid, std::string_view message);
  void require_positive(size_t index, std::string_view message);

  /// A value for log_prob(), as floating, and then the parameters.
  template <size_t Count>
  std::array<Tensor, Count + 1> with(const Tensor& value) const {
    std::array<Tensor, Count + 1> all = {checked(value)};
    for (size_t i = 0; i < Count; ++i) all[i + 1] = in_dtype(i, all[0].dtype());
    return all;
  }

 private:
  Tensor checked(const Tensor& value) const;
  /// A number is made anew, so that it has all the digits of a float64 beside it.
  Tensor in_dtype(size_t index, DType other) const;

  std::string_view name_;
  std::array<Tensor, 3> tensors_;
  std::array<std::optional<double>, 3> numbers_;
  Shape batch_;
  DType dtype_ = DType::f32;
  Device device_;
};

/// The axes of `draws`, and then the batch's.
Shape before(Shape draws, const Shape& batch);
/// -inf for values outside a distribution's support.
Tensor ruled_out(const Tensor& is_outside, const Tensor& log_prob);

}  // namespace spool::detail
