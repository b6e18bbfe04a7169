// It has only the function that tells which build of OpenBLAS it is, so any other call crashes.
#include <cstdlib>

extern "C" int openblas_get_parallel() { return std::atoi(std::getenv("BLAS_BUILD")); }
