// Whether a candidate beats the best so far. NaN beats all, and of equals the first wins. An index
// of -1 is no candidate.
FUNCTION bool beats(A value, i64 index, A best, i64 best_index) {
  if (index < 0 || best_index < 0) return index >= 0;
  if ((value != value) != (best != best)) return value != value;
  if (value == best || value != value) return index < best_index;
  return SEEKS_MAX ? value > best : value < best;
}

// Each item finds the index of its extreme among `length` elements that lie `spacing` apart, or
// with `bounds`, among those of its segment.
KERNEL arg_reduce(Grid grid, STRIDED(i64, out), STRIDED(const T, x), STRIDED(const i64, bounds),
                  i64 length, i64 spacing, Teams teams) {
  SHARED A values[GROUP];
  SHARED i64 indices[GROUP];
  const int lane = lane_of(teams);
  FOR_EACH_TURN(turn, grid.count) {
    const i64 item = turn + team_of(teams);
    A best = 0;
    i64 best_index = -1;
    if (item < grid.count) {
      const i64 begin = bounds ? AT(bounds, item) : 0;
      const i64 end = bounds ? (&AT(bounds, item))[1] : length;
      const i64 start = locate(grid, x_view, item);
      for (i64 j = begin + lane; j < end; j += teams.lanes) {
        const A value = x[start + j * spacing];
        if (beats(value, j, best, best_index)) best = value, best_index = j;
      }
    }
    values[THREAD] = best;
    indices[THREAD] = best_index;
    BARRIER();
    for (int reach = (int)teams.lanes / 2; reach > 0; reach /= 2) {
      const int other = THREAD + reach * (int)teams.apart;
      if (lane < reach && beats(values[other], indices[other], values[THREAD], indices[THREAD])) {
        values[THREAD] = values[other];
        indices[THREAD] = indices[other];
      }
      BARRIER();
    }
    if (item < grid.count && lane == 0) AT(out, item) = max(indices[THREAD], (i64)0);
  }
}
