// A team takes a row, and runs the BODY that instructions/fused.cpp prints in these words.

#define ROWS(type, x) DENSE(type, x), i64 x##_stride
#define CELL(x, row, column) x[x##_start + (row) * x##_stride + (column)]
#define ALONG_ROW for (i64 column = lane; is_row && column < columns; column += teams.lanes)

// Gives each thread of the team what `with` makes of all their values, as fold_team does.
#define FOLD(value, with)                                                        \
  board[THREAD] = value;                                                         \
  BARRIER();                                                                     \
  for (int reach = (int)teams.lanes / 2; reach > 0; reach /= 2) {                \
    if (lane < reach) board[THREAD] = with(board[THREAD], board[THREAD + reach]); \
    BARRIER();                                                                   \
  }                                                                              \
  value = board[THREAD - lane];                                                  \
  BARRIER();

// The last of so many segments that starts at the row or before it.
FUNCTION i64 segment_of(GLOBAL const i64* offsets, i64 count, i64 row) {
  i64 low = 0;
  while (count > 1) {
    const i64 step = count / 2;
    if (offsets[low + step] <= row) low += step;
    count -= step;
  }
  return low;
}

KERNEL fused(GUARD, DENSE(const i64, offsets), i64 segments, i64 all_rows, i64 columns PARAMETERS,
             Teams teams) {
  SHARED A board[GROUP];
  const i64 rows = fault && *fault ? 0 : all_rows;
  const int lane = lane_of(teams);
  FOR_EACH_TURN(turn, rows) {
    // A team that idles reads the last row, and writes nothing.
    const bool is_row = turn + team_of(teams) < rows;
    const i64 row = is_row ? turn + team_of(teams) : rows - 1;
    const i64 segment = offsets ? segment_of(offsets + offsets_start, segments, row) : 0;
    BODY
  }
}
