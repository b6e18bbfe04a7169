// Arithmetic on A as the CPU does it, and sums across a team.

#if FLOATING
FUNCTION A plus(A a, A b) { return a + b; }
FUNCTION A times(A a, A b) { return a * b; }
FUNCTION A sigmoid(A x) { return (A)1 / ((A)1 + exp(-x)); }

// A square and its derivative are the most common powers, and come out exact this way.
FUNCTION A power(A a, A b) { return b == (A)2 ? a * a : b == (A)1 ? a : pow(a, b); }

FUNCTION A normal_cdf(A x) { return erfc(x * (A)CONSTANT(-0.70710678118654752)) / (A)2; }
FUNCTION A normal_density(A x) { return exp(x * x / (A)-2) * (A)CONSTANT(0.39894228040143268); }

// Into the range of i64, with NaN as 0.
FUNCTION i64 truncated(A x) {
  const i64 most = 0x7fffffffffffffffL;
  const A bound = (A)9223372036854775808.0f;
  return x >= -bound && x < bound ? (i64)x : x > 0 ? most : x < 0 ? -most - 1 : 0;
}
#else
// These wrap around.
FUNCTION A plus(A a, A b) { return (A)((u64)a + (u64)b); }
FUNCTION A minus(A a, A b) { return (A)((u64)a - (u64)b); }
FUNCTION A times(A a, A b) { return (A)((u64)a * (u64)b); }

// The ops refuse a divisor of 0, but a device goes on.
FUNCTION A floored_quotient(A a, A b) {
  if (b == 0 || b == -1) return times(a, b);
  return a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0);
}

// A negative power truncates to 0, unless the base is 1 or -1.
FUNCTION A power(A base, A exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  A result = 1;
  for (u64 bits = (u64)exponent; bits != 0; bits >>= 1) {
    if (bits & 1) result = times(result, base);
    base = times(base, base);
  }
  return result;
}
#endif

// These pass on a NaN from either side.
FUNCTION A maximum(A a, A b) { return a > b || a != a ? a : b; }
FUNCTION A minimum(A a, A b) { return a < b || a != a ? a : b; }

// A sum of many terms by one thread, which keeps what rounding takes from it.
typedef struct {
  A total, lost;
} Sum;

FUNCTION Sum sum_with(Sum sum, A term) {
  const A total = plus(sum.total, term);
#if FLOATING
  sum.lost += fabs(sum.total) >= fabs(term) ? sum.total - total + term : term - total + sum.total;
#endif
  sum.total = total;
  return sum;
}

// After an infinity, what was lost means nothing.
FUNCTION A value_of(const Sum sum) {
  return sum.lost != 0 && sum.total - sum.total == 0 ? sum.total + sum.lost : sum.total;
}

// The kernel's reducer, which starts from IDENTITY.
FUNCTION A combine(A x0, A x1) { return COMBINED; }

// Gives each thread of a team the sum of all their values, or else what `combine` makes of them.
// The order is fixed, and so are the bits. The board has a place for each thread of the group.
FUNCTION A fold_team(const Teams teams, LOCAL A* board, A value, bool sums) {
  const int lane = lane_of(teams);
  const int apart = (int)teams.apart;
  board[THREAD] = value;
  BARRIER();
  for (int reach = (int)teams.lanes / 2; reach > 0; reach /= 2) {
    if (lane < reach) {
      const A other = board[THREAD + reach * apart];
      board[THREAD] = sums ? plus(board[THREAD], other) : combine(board[THREAD], other);
    }
    BARRIER();
  }
  value = board[THREAD - lane * apart];
  BARRIER();
  return value;
}

FUNCTION Teams whole_group() {
  const Teams teams = {GROUP, 1};
  return teams;
}
