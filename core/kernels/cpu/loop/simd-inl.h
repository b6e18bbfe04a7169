// Vectors, and how they walk along a row.
#pragma once

#include <spool/core/kernels/cpu/loop/slab.h>

#include <hwy/highway.h>

#include <algorithm>
#include <array>
#include <limits>

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

template <class T>
using Tag = hn::ScalableTag<T>;
template <class T>
using Vector = hn::Vec<Tag<T>>;
template <class V>
using Lane = hn::TFromV<V>;
template <class T>
inline constexpr auto lanes = static_cast<int64_t>(hn::MaxLanes(Tag<T>()));

inline constexpr double infinity = std::numeric_limits<double>::infinity();

template <class V>
HWY_INLINE V splat(double value) {
  return hn::Set(hn::DFromV<V>(), static_cast<Lane<V>>(value));
}

template <class T>
HWY_INLINE Vector<T> load(const T* from) {
  return hn::LoadU(Tag<T>(), from);
}

template <class T>
HWY_INLINE void store(Vector<T> values, T* to) {
  hn::StoreU(values, Tag<T>(), to);
}

/// Asks for the memory that a stream of Count elements at a time will soon reach. The processor
/// does not look far enough by itself, in a loop with more to do than to stream.
template <int64_t Count = 1, class T>
HWY_INLINE void look_ahead(const T* stream) {
  constexpr uintptr_t distance = 2048;
#pragma GCC unroll 4
  for (uintptr_t line = 0; line < Count * sizeof(T); line += 64) {
    // As a number, since it may lie past the array, where no pointer may.
    const uintptr_t address = reinterpret_cast<uintptr_t>(stream) + distance + line;
    __builtin_prefetch(reinterpret_cast<void*>(address));  // NOLINT(performance-no-int-to-ptr)
  }
}

/// The first `count` lanes, where fewer than a vector may be touched. The others load as 0.
template <class T>
HWY_INLINE Vector<T> load_first(const T* from, int64_t count) {
#if HWY_TARGET != HWY_AVX2 && HWY_TARGET != HWY_AVX3
  std::array<T, lanes<T>> buffer{};
  for (int64_t i = 0; i < lanes<T>; ++i) buffer[i] = i < count ? from[i] : 0;
  return load(buffer.data());
#else
  return hn::MaskedLoad(hn::FirstN(Tag<T>(), count), Tag<T>(), from);
#endif
}

template <class T>
HWY_INLINE void store_first(Vector<T> values, T* to, int64_t count) {
#if HWY_TARGET != HWY_AVX2 && HWY_TARGET != HWY_AVX3
  std::array<T, lanes<T>> buffer;
  store(values, buffer.data());
  for (int64_t i = 0; i < lanes<T>; ++i) {
    if (i < count) to[i] = buffer[i];
  }
#else
  hn::BlendedStore(values, hn::FirstN(Tag<T>(), count), Tag<T>(), to);
#endif
}

/// A whole vector where `count` allows it.
template <class T>
HWY_INLINE Vector<T> load_up_to(const T* from, int64_t count) {
  return HWY_LIKELY(count >= lanes<T>) ? load(from) : load_first(from, count);
}

template <class T>
HWY_INLINE void store_up_to(Vector<T> values, T* to, int64_t count) {
  if (HWY_LIKELY(count >= lanes<T>)) return store(values, to);
  store_first(values, to, count);
}

/// The last vector of a row of `length` elements. Where the length is no multiple of the lanes, it
/// overlaps the whole vectors before it, which is much cheaper than a partial access.
template <class T>
HWY_INLINE Vector<T> load_last(const T* row, int64_t length) {
  return length >= lanes<T> ? load(row + length - lanes<T>) : load_first(row, length);
}

template <class T>
HWY_INLINE void store_last(Vector<T> values, T* row, int64_t length) {
  if (length >= lanes<T>) return store(values, row + length - lanes<T>);
  store_first(values, row, length);
}

/// The last vector's lanes that no whole vector covers; `other` in the rest.
template <class V>
HWY_INLINE V leftover_lanes(V last, V other, int64_t length) {
  constexpr int64_t count = lanes<Lane<V>>;
  const hn::DFromV<V> tag;
  if (length < count) return hn::IfThenElse(hn::FirstN(tag, length), last, other);
  return hn::IfThenElse(hn::FirstN(tag, count - length % count), other, last);
}

/// How an input moves along a row. Knowing it at compile time takes a branch out of the loop.
enum class Along : uint8_t { dense, constant, either };

/// One row of an input: dense, or one value all along.
template <class T, Along Kind>
class Row {
 public:
  HWY_INLINE Row(const Plane& plane, int64_t index)
      : data_(plane.row<T>(index)),
        value_(Kind == Along::constant ? *data_ : 0),
        dense_(Kind == Along::either ? plane.column_stride != 0 : Kind == Along::dense) {}

  template <class D = Tag<T>>
  HWY_INLINE hn::Vec<D> at(int64_t column, D tag = D()) const {
    return dense_ ? hn::LoadU(tag, data_ + column) : hn::Set(tag, constant());
  }

  template <int64_t Count>
  HWY_INLINE void look_ahead_of(int64_t column) const {
    if (dense_) look_ahead<Count>(data_ + column);
  }

  HWY_INLINE Vector<T> last(int64_t length) const {
    return dense_ ? load_last(data_, length) : hn::Set(Tag<T>(), constant());
  }

 private:
  // A copy stays in a register, where any store might have changed the original.
  HWY_INLINE T constant() const { return Kind == Along::constant ? value_ : *data_; }

  const T* data_;
  T value_;
  bool dense_;
};

/// Rows that two vectors cover, one from each end, where those may be as small as 128 bits. A loop
/// along such a row would cost more than the work in it.
template <class T>
constexpr bool is_short(int64_t columns) {
  return columns <= 2 * lanes<T> && columns >= std::min<int64_t>(lanes<T>, 16 / sizeof(T));
}

/// Calls `visit(tag, columns...)` with the one or two vectors that cover a short row.
template <class D, class Visit>
HWY_INLINE void cover_short_rows(D tag, int64_t columns, const Visit& visit) {
  constexpr auto count = static_cast<int64_t>(hn::MaxLanes(D()));
  if constexpr (count * sizeof(hn::TFromD<D>) > 16) {
    if (columns < count) return cover_short_rows(hn::Half<D>(), columns, visit);
  }
  columns == count ? visit(tag, int64_t{0}) : visit(tag, int64_t{0}, columns - count);
}

template <class V>
struct Placed {
  HWY_INLINE Placed(int64_t at, V vector) : column(at), values(vector) {}

  int64_t column;
  V values;
};

/// They are all worked out before the first is stored, so they may overlap, and read the row.
template <class D, class... V>
HWY_INLINE void store_each(D tag, hn::TFromD<D>* row, const Placed<V>&... vectors) {
  (hn::StoreU(vectors.values, tag, row + vectors.column), ...);
}

/// The product of a gradient and a slope, or zero where the gradient is: see Formula::chain.
template <class V>
HWY_INLINE V unless_zero(V grad, V product) {
  return hn::IfThenZeroElse(grad == hn::Zero(hn::DFromV<V>()), product);
}

}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
