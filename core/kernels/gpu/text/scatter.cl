// `grid` walks over the lines along the indexed axis. In each, `order` lists the `length` places by
// their indices, and is null where there is one place. The thread at the start of a run of equal
// indices takes the whole run, so no two threads write one element, and the bits never vary.
#define PLACE(j) (order ? order[order_start + (j) * order_spacing] : (j))
#define INDEX(j) indices[indices_start + PLACE(j) * indices_spacing]

KERNEL scatter(GUARD, Grid grid, STRIDED(T, target), STRIDED(const i64, indices),
               STRIDED(const T, values), STRIDED(const i64, order), i64 length, i64 size,
               i64 target_spacing, i64 indices_spacing, i64 values_spacing, i64 order_spacing,
               i64 adds) {
  RETURN_AFTER_FAULT();
  FOR_EACH(i, grid.count * length) {
    const i64 first = quotient(i, grid.count);
    const i64 line = i - first * grid.count;
    const i64 order_start = locate(grid, order_view, line);
    const i64 indices_start = locate(grid, indices_view, line);
    const i64 index = INDEX(first);
    if (index < 0 || index >= size || (first > 0 && INDEX(first - 1) == index)) continue;

    GLOBAL T* element = target + locate(grid, target_view, line) + index * target_spacing;
    const i64 values_start = locate(grid, values_view, line);
    Sum sum = {adds ? (A)*element : (A)0, 0};
    for (i64 j = first; j < length && INDEX(j) == index; ++j) {
      const A value = values[values_start + PLACE(j) * values_spacing];
      if (adds) {
        sum = sum_with(sum, value);
      } else {
        sum.total = value;
      }
    }
    *element = RESULT(value_of(sum));
  }
}
