// out = FORMULA of the inputs that FOR_INPUTS names. One with a null pointer is a plain number.

#define ARRAY(type, x) , STRIDED(const type, x##_array)
#define NUMBER(type, x) , A x##_number
#define READ(type, x) const A x = x##_array ? (A)AT(x##_array, i) : x##_number;

KERNEL map(GUARD, Grid grid, STRIDED(R, out) FOR_INPUTS(ARRAY) FOR_INPUTS(NUMBER)) {
  RETURN_AFTER_FAULT();
  FOR_EACH(i, grid.count) {
    FOR_INPUTS(READ)
    AT(out, i) = RESULT((A)(FORMULA));
  }
}
