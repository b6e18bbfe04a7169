// One group sums the targets' weights, and then scales each by that total.
KERNEL weigh_targets(DENSE(i64, classes), DENSE(T, factors), DENSE(T, divisor),
                     DENSE(const i64, targets), DENSE(const T, weights), i64 count,
                     i64 class_count, i64 spacing, i64 ignored, i64 average) {
  SHARED A board[GROUP];
  START(classes);
  START(factors);
  START(divisor);
  START(targets);
  START(weights);
  A total = 0;
  for (i64 i = THREAD; i < count; i += GROUP) {
    const i64 target = targets[i];
    const bool counts = target != ignored && target >= 0 && target < class_count;
    classes[i] = counts ? target : 0;
    factors[i] = counts ? weights[target * spacing] : (T)0;
    total += factors[i];
  }
  total = fold_team(whole_group(), board, total, true);
  if (!average || total == 0) total = 1;
  for (i64 i = THREAD; i < count; i += GROUP) factors[i] = -factors[i] / total;
  if (THREAD == 0) *divisor = total;
}
