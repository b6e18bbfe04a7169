// Whether element i of a row comes before element j. NaN is the largest, and equals keep their
// order.
FUNCTION bool precedes(GLOBAL const T* row, i64 i, i64 j, i64 descending) {
  const T a = row[i];
  const T b = row[j];
  if (a == b || (a != a && b != b)) return i < j;
  return (a < b || b != b) != (descending != 0);
}

// Writes each row's indices in sorted runs of `width`. An element's place in its run is the count
// of those that precede it. With `halves`, which are such runs of half the width, that takes a
// binary search in the other half.
KERNEL sort_runs(DENSE(i64, runs), DENSE(const i64, halves), DENSE(const T, x), i64 count,
                 i64 length, i64 width, i64 descending) {
  START(runs);
  START(halves);
  START(x);
  FOR_EACH(i, count) {
    const i64 start = quotient(i, length) * length;
    const i64 begin = (i - start) & -width;
    const i64 end = min(begin + width, length);
    const i64 own = halves ? halves[i] : i - start;
    i64 place = begin;
    if (halves) {
      const i64 middle = min(begin + width / 2, end);
      const bool in_first = i - start < middle;
      i64 low = in_first ? middle : begin;
      for (i64 high = in_first ? end : middle; low < high;) {
        const i64 probe = (low + high) >> 1;
        if (precedes(x + start, halves[start + probe], own, descending)) {
          low = probe + 1;
        } else {
          high = probe;
        }
      }
      place = i - start + low - middle;
    } else {
      for (i64 j = begin; j < end; ++j) place += precedes(x + start, j, own, descending) ? 1 : 0;
    }
    runs[start + place] = own;
  }
}

KERNEL search(DENSE(i64, counts), DENSE(const T, sorted), DENSE(const T, points), i64 count,
              i64 length, i64 per_row, i64 with_equal) {
  START(counts);
  START(sorted);
  START(points);
  FOR_EACH(i, count) {
    GLOBAL const T* row = sorted + quotient(i, per_row) * length;
    i64 low = 0;
    for (i64 high = length; low < high;) {
      const i64 probe = (low + high) >> 1;
      const T point = points[i];
      const T x = row[probe];
      if (with_equal ? point == point && !(x <= point) : x != x || x >= point) {
        high = probe;
      } else {
        low = probe + 1;
      }
    }
    counts[i] = low;
  }
}
