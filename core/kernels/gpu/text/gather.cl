// x stands still along the indexed axis, whose `size` elements lie `spacing` apart.
KERNEL gather(Grid grid, STRIDED(T, out), STRIDED(const T, x), STRIDED(const i64, indices),
              i64 size, i64 spacing, T fill) {
  FOR_EACH(i, grid.count) {
    const i64 index = AT(indices, i);
    AT(out, i) = index >= 0 && index < size ? x[locate(grid, x_view, i) + index * spacing] : fill;
  }
}

// Each element looks up its row's segment, so long and short ones share the threads evenly.
KERNEL repeat_rows(DENSE(T, out), DENSE(const T, x), DENSE(const i64, offsets), i64 count,
                   i64 width, i64 segments) {
  START(out);
  START(x);
  START(offsets);
  FOR_EACH(i, count) {
    const i64 row = quotient(i, width);
    i64 low = 0;
    i64 high = segments;
    while (high - low > 1) {
      const i64 middle = (low + high) >> 1;
      if (offsets[middle] <= row) {
        low = middle;
      } else {
        high = middle;
      }
    }
    out[i] = x[(low - row) * width + i];
  }
}
