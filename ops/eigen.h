#pragma once

// Views between tensors and Eigen's matrices, without a copy. spool.h leaves this header out: a
// program that includes it needs Eigen's headers, as from the CMake target Eigen3::Eigen.

#include <spool/autograd/tensor.h>

#include <Eigen/Core>

#include <type_traits>

namespace spool {

namespace detail {

template <class T>
using EigenMatrix = Eigen::Matrix<T, Eigen::Dynamic, Eigen::Dynamic, Eigen::RowMajor>;
using EigenStride = Eigen::Stride<Eigen::Dynamic, Eigen::Dynamic>;

}  // namespace detail

/// A matrix of T, or of const T, on a tensor's elements. The tensor must outlive it. On a device
/// it shows a mirror, as data() and mutable_data() do.
template <class T>
using EigenView = Eigen::Map<
    std::conditional_t<std::is_const_v<T>, const detail::EigenMatrix<std::remove_const_t<T>>,
                       detail::EigenMatrix<std::remove_const_t<T>>>,
    Eigen::Unaligned, detail::EigenStride>;

namespace detail {

template <class T>
EigenView<T> view_in_eigen(std::string_view op, const Tensor& x) {
  constexpr DType dtype = dtype_of<std::remove_const_t<T>>;
  if (x.dtype() != dtype) {
    throw DTypeError("{}: the tensor is {}, not {}. Convert it with cast().", op, x.dtype(), dtype);
  }
  if (x.rank() > 2) {
    throw ShapeError("{}: the tensor {} has more than two axes. Use select() or reshape() first.",
                     op, x.shape());
  }
  Array matrix = x.array();
  while (matrix.rank() < 2) matrix = matrix.expand_dims(matrix.rank());
  return {reinterpret_cast<T*>(matrix.expose(!std::is_const_v<T>)), matrix.size(0), matrix.size(1),
          EigenStride(matrix.stride(0), matrix.stride(1))};
}

}  // namespace detail

/// A tensor of at most two axes and any strides, as a matrix. A vector is a column. Refuses another
/// dtype than T's.
template <Element T>
EigenView<const T> as_eigen(const Tensor& x) {
  return detail::view_in_eigen<const T>("as_eigen", x);
}

/// The same for writing, with the rules of mutable_data(). Refuses an expanded tensor.
template <Element T>
EigenView<T> as_mutable_eigen(const Tensor& x) {
  detail::begin_raw_write("as_mutable_eigen", x);
  return detail::view_in_eigen<T>("as_mutable_eigen", x);
}

/// A tensor on the elements of a matrix, an array, a map or a block, which must outlive it and its
/// views. A vector type gives one axis, and the others two. Const elements refuse writes.
template <class Dense, class Type = std::remove_cvref_t<Dense>>
  requires std::is_base_of_v<Eigen::DenseBase<Type>, Type>
Tensor borrow(Dense&& matrix) {
  static_assert((Type::Flags & Eigen::DirectAccessBit) != 0,
                "borrow: an expression has no elements yet. Assign it to a matrix first.");
  static_assert(
      std::is_lvalue_reference_v<Dense> || !std::is_base_of_v<Eigen::PlainObjectBase<Type>, Type>,
      "borrow: a temporary matrix would be gone before the tensor.");
  using T = std::remove_pointer_t<decltype(matrix.data())>;
  const auto view = [&](const Shape& shape, const detail::Strides& strides) {
    return Tensor(detail::Array::borrow(matrix.data(), shape, dtype_of<std::remove_const_t<T>>,
                                        std::is_const_v<T>)
                      .view(shape, strides));
  };
  if (Type::IsVectorAtCompileTime) return view({matrix.size()}, {matrix.innerStride()});
  return view({matrix.rows(), matrix.cols()}, {matrix.rowStride(), matrix.colStride()});
}

}  // namespace spool
