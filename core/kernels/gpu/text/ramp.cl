KERNEL ramp(DENSE(R, out), i64 count, A first, A spacing) {
  START(out);
  FOR_EACH(i, count) out[i] = RESULT(plus(first, times((A)i, spacing)));
}
