/* What the programs of c_programs_test.cpp compare by. */
#include <math.h>
#include <stdio.h>

static int failures;

static void require(int holds, const char* what) {
  if (!holds) printf("wrong: %s\n", what), ++failures;
}

/* Within `tolerance` times the largest finite number that is expected. A NaN matches a NaN. */
#define EXPECT(what, actual, expected, count, tolerance)               \
  do {                                                                 \
    double largest = 0;                                                \
    long wrong = 0;                                                    \
    for (long i = 0; i < (count); ++i) {                               \
      const double size = fabs((double)(expected)[i]);                 \
      if (size > largest && size - size == 0) largest = size;          \
    }                                                                  \
    for (long i = 0; i < (count); ++i) {                               \
      const double a = (double)(actual)[i], b = (double)(expected)[i]; \
      wrong += !((actual)[i] == (expected)[i] || (a != a && b != b) || \
                 fabs(a - b) < (tolerance) * largest);                 \
    }                                                                  \
    require(wrong == 0, what);                                         \
  } while (0)
