// A team takes a row. Its elements are numbered as in the whole matrix, and an idle team has none.
#define FOR_ROW(i) for (i64 i = row * n + lane_of(teams); i < end; i += teams.lanes)
#define MEAN_OF_TEAM(sum) (fold_team(teams, board, sum, true) / (A)n)

KERNEL normalize_rows(DENSE(T, y), DENSE(T, statistics), DENSE(const T, x), DENSE(const T, weight),
                      DENSE(const T, bias), i64 rows, i64 n, i64 centred, A eps, A least,
                      A large, Teams teams) {
  SHARED A board[GROUP];
  START(y);
  START(statistics);
  START(x);
  START(weight);
  START(bias);
  A shrink = 1;  // so that no sum overflows
  for (i64 i = 1; i < n; i *= 2) shrink /= 2;
  FOR_EACH_TURN(turn, rows) {
    const i64 row = turn + team_of(teams);
    const i64 end = row < rows ? (row + 1) * n : 0;
    A sum = 0;
    if (centred) FOR_ROW(i) sum += x[i] * shrink;
    const A mean = MEAN_OF_TEAM(sum) / shrink;
    sum = 0;
    if (centred) FOR_ROW(i) sum += (x[i] - mean) * shrink;
    const A leftover = MEAN_OF_TEAM(sum) / shrink;
    sum = 0;
    FOR_ROW(i) sum += (x[i] - mean - leftover) * (x[i] - mean - leftover);
    // Where the squares have left their range, they are summed again in another unit.
    const A plain = MEAN_OF_TEAM(sum) + eps;
    const A unit = isinf(plain) ? large : plain < least ? (A)1 / large : (A)1;
    if (unit != (A)1) {
      sum = 0;
      FOR_ROW(i) sum += ((x[i] - mean - leftover) / unit) * ((x[i] - mean - leftover) / unit);
    }
    const A scale = (A)1 / sqrt(MEAN_OF_TEAM(sum) + eps / unit / unit) / unit;
    FOR_ROW(i) y[i] = fma((x[i] - mean - leftover) * scale, weight[i - row * n], bias[i - row * n]);
    if (row < rows && lane_of(teams) == 0) {
      statistics[3 * row] = mean;
      statistics[3 * row + 1] = leftover;
      statistics[3 * row + 2] = scale;
    }
  }
}

// It also leaves the standardized x, from which the weight's gradient is summed.
KERNEL differentiate_rows(DENSE(T, dx), DENSE(T, standard), DENSE(const T, grad), DENSE(const T, x),
                          DENSE(const T, weight), DENSE(const T, statistics), i64 rows, i64 n,
                          i64 centred, Teams teams) {
  SHARED A board[GROUP];
  START(dx);
  START(standard);
  START(grad);
  START(x);
  START(weight);
  START(statistics);
  FOR_EACH_TURN(turn, rows) {
    const i64 row = turn + team_of(teams);
    const i64 end = row < rows ? (row + 1) * n : 0;
    GLOBAL const T* own = statistics + 3 * min(row, rows - 1);
    A shift = 0;
    A stretch = 0;
    FOR_ROW(i) {
      const A pull = grad[i] * weight[i - row * n];
      standard[i] = (x[i] - own[0] - own[1]) * own[2];
      if (centred) shift += pull;
      stretch += pull * standard[i];
    }
    shift = MEAN_OF_TEAM(shift);
    stretch = MEAN_OF_TEAM(stretch);
    FOR_ROW(i) dx[i] = fma(-standard[i], stretch, grad[i] * weight[i - row * n] - shift) * own[2];
  }
}
