// One group finds the first number out of range, and reports it unless an earlier check has failed.
KERNEL check(GLOBAL i64* fault, Grid grid, STRIDED(const i64, numbers), i64 size, i64 ignores,
             i64 ignored, i64 check_number) {
  SHARED A board[GROUP];
  i64 first = grid.count;
  for (i64 i = THREAD; i < first; i += GROUP) {
    const i64 number = AT(numbers, i);
    if ((number < 0 || number >= size) && !(ignores && number == ignored)) first = i;
  }
  first = fold_team(whole_group(), board, first, false);
  if (THREAD == 0 && first < grid.count && fault[0] == 0) {
    fault[0] = check_number;
    fault[1] = AT(numbers, first);
  }
}
