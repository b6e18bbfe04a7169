#if FLOATING
typedef Wide Total;
#else
typedef u64 Total;
#endif

// A team takes a line, and each thread one stretch of it: first for its sum, and then again, from
// the sum of the stretches before it.
KERNEL scan(Grid grid, STRIDED(T, out), STRIDED(const T, x), i64 length, i64 spacing, Teams teams) {
  SHARED Total board[GROUP];
  const int lane = lane_of(teams);
  const i64 stretch = (length + teams.lanes - 1) / teams.lanes;
  FOR_EACH_TURN(turn, grid.count) {
    const i64 line = turn + team_of(teams);
    const i64 end = line < grid.count ? min(length, (lane + 1) * stretch) : 0;
    const i64 x_start = locate(grid, x_view, line);
    const i64 out_start = locate(grid, out_view, line);
    Total total = 0;
    for (i64 j = lane * stretch; j < end; ++j) total += (Total)x[x_start + j * spacing];
    board[THREAD] = total;
    BARRIER();
    total = 0;
    for (int before = lane; before > 0; --before)
      total += board[THREAD - before * (int)teams.apart];
    for (i64 j = lane * stretch; j < end; ++j) {
      total += (Total)x[x_start + j * spacing];
      out[out_start + j * spacing] = (T)total;
    }
    BARRIER();
  }
}
