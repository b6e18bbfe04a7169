#pragma once

#include <spool/autograd/tensor.h>

#include <algorithm>
#include <concepts>
#include <initializer_list>
#include <optional>
#include <span>
#include <vector>

namespace spool {

/// A number, or braces around lists of one shape, to any depth.
class NestedList {
 public:
  template <std::convertible_to<Scalar> Number>
  NestedList(Number value) : values_{Scalar(value)} {}
  NestedList(std::initializer_list<NestedList> items);

 private:
  friend Tensor tensor(const NestedList& list, DType dtype);

  Shape shape_;
  detail::SmallVector<Scalar, 1> values_;
};

/// tensor({{1, 2}, {3, 4}}) is [2, 2], tensor({{0}, {1}}) is [2, 1], and tensor(5) has rank 0.
Tensor tensor(const NestedList& list, DType dtype = DType::f32);

Tensor zeros(const Shape& shape, DType dtype = DType::f32);
Tensor ones(const Shape& shape, DType dtype = DType::f32);
Tensor full(const Shape& shape, Scalar value, DType dtype = DType::f32);

/// These have x's shape, dtype, device and LoD, and are contiguous.
Tensor zeros_like(const Tensor& x);
Tensor ones_like(const Tensor& x);
Tensor full_like(const Tensor& x, Scalar value);

/// From `start` up to `stop`, without it. By default int64 from integers, and otherwise float32.
Tensor arange(Scalar stop, std::optional<DType> dtype = {});
Tensor arange(Scalar start, Scalar stop, Scalar step = 1, std::optional<DType> dtype = {});
/// `count` evenly spaced numbers, with both ends.
Tensor linspace(double start, double stop, int64_t count, DType dtype = DType::f32);

/// Ones on the diagonal, and zeros elsewhere.
Tensor eye(int64_t size, DType dtype = DType::f32);
Tensor eye(int64_t rows, int64_t columns, DType dtype = DType::f32);

namespace detail {
void require_count(std::string_view op, size_t count, const Shape& shape);
Tensor on_default_device(const Array& values);
}  // namespace detail

/// A copy of row-major values, in T's dtype: int64 for an integer type that has none.
template <class T>
Tensor from_vector(const std::vector<T>& values, const Shape& shape) {
  using Stored = detail::ElementFor<T>;
  detail::require_count("from_vector", values.size(), shape);
  const detail::Array array = detail::Array::for_host(shape, dtype_of<Stored>);
  std::copy(values.begin(), values.end(), array.data<Stored>());
  return detail::on_default_device(array);
}

template <class T>
Tensor from_vector(const std::vector<T>& values) {
  return from_vector(values, {values.size()});
}

/// A tensor on the caller's row-major memory, which must outlive it and its views. An op that needs
/// the values for its backward keeps a copy. Const memory refuses writes.
template <class T, size_t Extent>
Tensor borrow(std::span<T, Extent> memory, const Shape& shape) {
  detail::require_count("borrow", memory.size(), shape);
  return Tensor(detail::Array::borrow(memory.data(), shape, dtype_of<std::remove_const_t<T>>,
                                      std::is_const_v<T>));
}

template <class T>
Tensor borrow(std::span<T> memory, const Shape& shape) {
  return borrow<T, std::dynamic_extent>(memory, shape);
}

}  // namespace spool
