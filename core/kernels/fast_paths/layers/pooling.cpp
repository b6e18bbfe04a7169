#include <spool/core/kernels/launch.h>

#include <vector>

namespace spool::detail::kernels {
namespace {

// Every window's pixels, as a list. A window that is smaller than the others repeats its first.
struct PoolWindows {
  PoolWindows(const PoolAxis& rows, const PoolAxis& columns) {
    const auto longest = [](const PoolAxis& axis) {
      int64_t length = 0;
      for (int64_t i = 0; i < axis.count; ++i)
        length = std::max(length, axis[i].end - axis[i].begin);
      return length;
    };
    size = longest(rows) * longest(columns);
    for (int64_t i = 0; i < rows.count * columns.count; ++i) {
      const PoolSpan down = rows[i / columns.count];
      const PoolSpan across = columns[i % columns.count];
      for (int64_t row = down.begin; row < down.end; ++row) {
        for (int64_t column = across.begin; column < across.end; ++column)
          pixels.push_back(row * columns.size + column);
      }
      divisors.resize(pixels.size(), down.divisor * across.divisor);
      pixels.resize((i + 1) * size, down.begin * columns.size + across.begin);
      divisors.resize(pixels.size(), 0);
    }
  }

  /// [images, windows, their pixels, channels], for a pooled array.
  Shape shape(const Array& pooled) const {
    return {pooled.size(0), pooled.size(1) * pooled.size(2), size, pooled.size(3)};
  }

  Array as_grid(const std::vector<int64_t>& list, Device device) const {
    return reshape(table(list, device), {1, std::ssize(list) / size, size, 1});
  }

  /// Each pixel's share of an average, and 0 for a repeat.
  Array shares(const Array& values) const {
    return map(Formula::divide_or_zero, values,
               cast(as_grid(divisors, values.device()), values.dtype()));
  }

  int64_t size;
  std::vector<int64_t> pixels, divisors;
};

// [a, b, c, d] as [a, b * c, d].
Array middle_merged(const Array& x) {
  return reshape(x, {x.size(0), x.size(1) * x.size(2), x.size(3)});
}

Array pixels_of(const Array& x, const PoolGeometry& geometry) {
  if (!geometry.planar) return contiguous(x.permute({0, 2, 3, 1}));
  return reshape(contiguous(x), {x.size(0) * x.size(1), x.size(2), x.size(3), 1});
}

Array resized(const Array& x, int64_t height, int64_t width, const PoolGeometry& geometry) {
  return {{x.size(0), x.size(1), height, width},
          x.dtype(),
          geometry.planar ? row_major_order(4) : AxisOrder{0, 2, 3, 1},
          x.device()};
}

Array blank_pooled(const Array& x, const PoolGeometry& geometry) {
  return resized(x, geometry.rows.count, geometry.columns.count, geometry);
}

Array unpool(const Array& y, const Array* winners, const PoolGeometry& geometry) {
  Array x = resized(y, geometry.rows.size, geometry.columns.size, geometry);
  const Array pooled = pixels_of(y, geometry);
  const Array images = pixels_of(x, geometry);
  launch(Unpooling{geometry.rows, geometry.columns}, Operands({&pooled, winners}).present(),
         {&images});
  return x;
}

void pool(const Array& x, const Array& y, const Array* winners, const PoolGeometry& geometry) {
  const Array images = pixels_of(x, geometry);
  const Array pooled = pixels_of(y, geometry);
  launch(Pooling{geometry.rows, geometry.columns}, {&images},
         Operands({&pooled, winners}).present());
}

}  // namespace

void decompose(const Pooling& instruction, Operands inputs, Operands outputs) {
  const Array& pooled = *outputs[0];
  const PoolWindows windows(instruction.rows, instruction.columns);
  const Shape shape = windows.shape(pooled);
  const Array places = windows.as_grid(windows.pixels, pooled.device()).broadcast_to(shape);
  const Array values = reshape(gather(middle_merged(*inputs[0]), 1, middle_merged(places)), shape);
  const auto finish = [](const Array& out, const Array& x) { copy(out, reshape(x, out.shape())); };
  if (outputs.size() == 1)
    return finish(pooled, reduce(Reducer::sum, windows.shares(values), shape.with_size(2, 1)));
  const Array best = find_extreme(Reducer::max, values, 2).expand_dims(2);
  finish(pooled, gather(values, 2, best));
  finish(*outputs[1], gather(places, 2, best));
}

void decompose(const Unpooling& instruction, Operands inputs, Operands outputs) {
  const Array pooled = middle_merged(*inputs[0]);
  const Array images = middle_merged(*outputs[0]);
  fill(images, 0);
  if (const Array* winners = inputs.optional(1))
    return scatter_add(images, 1, cast(middle_merged(*winners), DType::i64), pooled);
  const PoolWindows windows(instruction.rows, instruction.columns);
  const Array shares = middle_merged(windows.shares(pooled.expand_dims(2)));
  scatter_add(images, 1, spread(table(windows.pixels, images.device()), 1, shares.shape()), shares);
}

Maxima max_pool(const Array& x, const PoolGeometry& geometry) {
  const Array y = blank_pooled(x, geometry);
  const Array winners = Array::like(y, dispatch_floating(x.dtype(), []<class T>() {
                                      return sizeof(T) == 4 ? DType::i32 : DType::i64;
                                    }));
  const Array places = pixels_of(winners, geometry);
  pool(x, y, &places, geometry);
  return {y, winners};
}

Array max_unpool(const Array& y, const Array& winners, const PoolGeometry& geometry) {
  const Array places = pixels_of(winners, geometry);
  return unpool(y, &places, geometry);
}

Array average_pool(const Array& x, const PoolGeometry& geometry) {
  Array y = blank_pooled(x, geometry);
  pool(x, y, nullptr, geometry);
  return y;
}

Array average_unpool(const Array& y, const PoolGeometry& geometry) {
  return unpool(y, nullptr, geometry);
}

}  // namespace spool::detail::kernels
