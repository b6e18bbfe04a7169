// A team takes a row: its peak, the sum of its shifted exponentials, and then the results.
KERNEL softmax(Grid grid, STRIDED(T, y), STRIDED(const T, x), Grid terms, View y_terms,
               View x_terms, i64 logarithm, Teams teams) {
  SHARED A board[GROUP];
  const int lane = lane_of(teams);
  FOR_EACH_TURN(turn, grid.count) {
    const i64 row = turn + team_of(teams);
    const i64 length = row < grid.count ? terms.count : 0;
    const i64 x_start = locate(grid, x_view, row);
    const i64 y_start = locate(grid, y_view, row);

    A peak = IDENTITY;
    for (i64 j = lane; j < length; j += teams.lanes)
      peak = maximum(peak, x[x_start + locate(terms, x_terms, j)]);
    peak = fold_team(teams, board, peak, false);

    // A row that is all masked has the peak -inf and the total 0, and must not turn into NaN.
    const A shift = isinf(peak) ? (A)0 : peak;
    A total = 0;
    for (i64 j = lane; j < length; j += teams.lanes)
      total += exp(x[x_start + locate(terms, x_terms, j)] - shift);
    total = fold_team(teams, board, total, true);

    const A log_total = log(total);
    for (i64 j = lane; j < length; j += teams.lanes) {
      const A shifted = x[x_start + locate(terms, x_terms, j)] - shift;
      const A masked = logarithm ? peak : (A)0;
      y[y_start + locate(terms, y_terms, j)] =
          total == 0 ? masked : logarithm ? shifted - log_total : exp(shifted) / total;
    }
  }
}
