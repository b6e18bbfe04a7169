// The arrays are [images, height, width, channels]. With winners, of type R, the kernels are about
// maxima, and without, averages.

// As in fast_paths/pooling.h.
typedef struct {
  i64 size, count, extent, stride, padding;
} PoolAxis;
typedef struct {
  i64 begin, end, divisor;
} PoolSpan;

FUNCTION PoolSpan window_at(const PoolAxis axis, i64 index) {
  PoolSpan span;
  if (axis.extent == 0) {
    span.begin = index * axis.size / axis.count;
    span.end = ((index + 1) * axis.size + axis.count - 1) / axis.count;
    span.divisor = span.end - span.begin;
  } else {
    const i64 start = index * axis.stride - axis.padding;
    span.begin = max(start, (i64)0);
    span.end = min(start + axis.extent, axis.size);
    span.divisor = min(axis.extent, axis.size + axis.padding - start);
  }
  return span;
}

// The windows that cover a pixel.
FUNCTION PoolSpan windows_over(const PoolAxis axis, i64 pixel) {
  PoolSpan span = {0, 0, 0};
  if (axis.extent == 0) {
    span.begin = pixel * axis.count / axis.size;
    span.end = ((pixel + 1) * axis.count + axis.size - 1) / axis.size;
  } else {
    const i64 padded = pixel + axis.padding;
    if (padded >= axis.extent) span.begin = quotient(padded - axis.extent, axis.stride) + 1;
    span.end = min(quotient(padded, axis.stride) + 1, axis.count);
  }
  return span;
}

// Element i of images of the given height and width.
#define TAKE_APART(i, height, width)             \
  const i64 pixel = quotient(i, channels);      \
  const i64 line = quotient(pixel, width);      \
  const i64 image = quotient(line, height);     \
  const i64 channel = i - pixel * channels;     \
  const i64 column = pixel - line * (width);    \
  const i64 row = line - image * (height)

KERNEL pool(DENSE(const T, images), DENSE(T, pooled), DENSE(R, winners), i64 count, i64 channels,
            PoolAxis down, PoolAxis across) {
  START(images);
  START(pooled);
  START(winners);
  FOR_EACH(i, count) {
    TAKE_APART(i, down.count, across.count);
    const PoolSpan rows = window_at(down, row);
    const PoolSpan columns = window_at(across, column);
    GLOBAL const T* own = images + image * down.size * across.size * channels + channel;
    i64 winner = rows.begin * across.size + columns.begin;
    A best = own[winner * channels];
    Sum sum = {0, 0};
    for (i64 y = rows.begin; y < rows.end; ++y) {
      for (i64 x = columns.begin; x < columns.end; ++x) {
        const i64 place = y * across.size + x;
        const A value = own[place * channels];
        if (!winners) sum = sum_with(sum, value);
        if (value > best || value != value) best = value, winner = place;
      }
    }
    pooled[i] = winners ? best : value_of(sum) / (A)(rows.divisor * columns.divisor);
    if (winners) winners[i] = (R)winner;
  }
}

// Each pixel collects from the windows over it, so no two threads write one element.
KERNEL unpool(DENSE(T, images), DENSE(const T, pooled), DENSE(const R, winners), i64 count,
              i64 channels, PoolAxis down, PoolAxis across) {
  START(images);
  START(pooled);
  START(winners);
  FOR_EACH(i, count) {
    TAKE_APART(i, down.size, across.size);
    const PoolSpan rows = windows_over(down, row);
    const PoolSpan columns = windows_over(across, column);
    A total = 0;
    for (i64 y = rows.begin; y < rows.end; ++y) {
      for (i64 x = columns.begin; x < columns.end; ++x) {
        const i64 from = ((image * down.count + y) * across.count + x) * channels + channel;
        if (!winners) {
          total += pooled[from] / (A)(window_at(down, y).divisor * window_at(across, x).divisor);
        } else if (winners[from] == row * across.size + column) {
          total += pooled[from];
        }
      }
    }
    images[i] = total;
  }
}
