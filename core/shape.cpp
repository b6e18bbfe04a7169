#include <spool/core/base/error.h>
#include <spool/core/shape.h>

#include <fmt/ranges.h>

#include <ostream>

namespace spool {

namespace {

[[noreturn, gnu::noinline]] void refuse_numel(const Shape& shape, int64_t size) {
  if (size < 0) throw ShapeError("the shape {} has a negative size", shape);
  throw ShapeError("the shape {} is too large: its count of elements overflows 64 bits", shape);
}

}  // namespace

void detail::refuse_size(uint64_t size) {
  throw ShapeError("the size {} does not fit in a signed 64-bit integer", size);
}

Shape::Shape(const std::vector<int64_t>& sizes) { assign(sizes); }

int64_t Shape::numel() const {
  // The other axes of an empty shape must fit too: their product is a stride.
  int64_t product = 1;
  bool has_zero = false;
  for (const int64_t size : sizes_) {
    has_zero |= size == 0;
    if (size != 0 && (size < 0 || __builtin_mul_overflow(product, size, &product)))
      refuse_numel(*this, size);
  }
  return has_zero ? 0 : product;
}

void Shape::refuse_rank() { throw ShapeError("a shape has at most {} axes", max_rank); }

Shape Shape::with_size(int axis, int64_t size) const {
  Shape result = *this;
  result[axis] = size;
  return result;
}

Shape Shape::with_axis(int axis, int64_t size) const {
  Shape result = *this;
  result.push_back(size);
  std::rotate(result.sizes_.begin() + result.position(axis), result.sizes_.end() - 1,
              result.sizes_.end());
  return result;
}

Shape Shape::without_axis(int axis) const {
  Shape result = *this;
  result.sizes_.erase(position(axis));
  return result;
}

Shape Shape::between(int first, int last) const {
  if (first < 0 || first > last || last > rank()) {
    throw ShapeError("the shape {} has no axes from {} up to {}", *this, first, last);
  }
  return {begin() + first, begin() + last};
}

void Shape::refuse_axis(int axis) const {
  throw ShapeError("the shape {} has no axis {}", *this, axis);
}

Shape detail::unravel(int64_t index, const Shape& shape) {
  Shape position = shape;
  for (int axis = shape.rank(); axis-- > 0; index /= shape[axis])
    position[axis] = index % shape[axis];
  return position;
}

Shape detail::spliced(const Shape& shape, int axis, int count, const Shape& others) {
  Shape result = shape.between(0, axis);
  for (const int64_t size : others) result.push_back(size);
  for (const int64_t size : shape.between(axis + count, shape.rank())) result.push_back(size);
  return result;
}

std::string to_string(const Shape& shape) {
  return fmt::format("[{}]", fmt::join(shape.begin(), shape.end(), ", "));
}

std::ostream& operator<<(std::ostream& stream, const Shape& shape) {
  return stream << to_string(shape);
}

}  // namespace spool
