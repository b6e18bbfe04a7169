// Each item of `grid` combines its `terms` of x, or of x * y. With `bounds` it takes only the terms
// of its segment. An item that is cut into parts writes each to a copy of the output of its own.
KERNEL reduce(Grid grid, STRIDED(R, out), STRIDED(const T, x), STRIDED(const T, y),
              STRIDED(const i64, bounds), Grid terms, View x_terms, View y_terms, i64 parts,
              Teams teams) {
  SHARED A board[GROUP];
  const i64 block = 256 * teams.lanes;  // summed apart, to keep the rounding error small
  FOR_EACH_TURN(turn, grid.count * parts) {
    const i64 part = quotient(turn + team_of(teams), grid.count);
    const i64 item = turn + team_of(teams) - part * grid.count;
    A total = IDENTITY;
    if (part < parts) {
      i64 begin = bounds ? AT(bounds, item) : 0;
      i64 end = bounds ? (&AT(bounds, item))[1] : terms.count;
      const i64 share = quotient(end - begin + parts - 1, parts);
      begin += part * share;
      end = min(end, begin + share);
      const i64 x_start = locate(grid, x_view, item);
      const i64 y_start = locate(grid, y_view, item);
      for (i64 first = begin + lane_of(teams); first < end; first += block) {
        A some = IDENTITY;
        for (i64 j = first; j < min(end, first + block); j += teams.lanes) {
          A term = x[x_start + locate(terms, x_terms, j)];
          if (y) term = times(term, y[y_start + locate(terms, y_terms, j)]);
          some = combine(some, term);
        }
        total = combine(total, some);
      }
    }
    total = fold_team(teams, board, total, false);
    if (part < parts && lane_of(teams) == 0) (&AT(out, item))[part * grid.count] = RESULT(total);
  }
}
