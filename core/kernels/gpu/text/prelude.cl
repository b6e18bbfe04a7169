// What every kernel starts from: the few macros that make one text both CUDA C++ and OpenCL C, and
// the ways in which threads find their work.
//
// source.cpp defines these before it:
//   T, R     the types in memory of the inputs, and of the result
//   A        the type to compute in: T if that is FLOATING, and else i64
//   RESULT   converts an A to an R
//   GROUP    the threads in a group
//   RANK     the axes that a Grid has room for
//   IS_HUGE  whether the launch has 2^31 items or more

#ifdef __OPENCL_VERSION__
#pragma OPENCL FP_CONTRACT OFF
#if HAS_FLOAT64
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
#endif
#define KERNEL __kernel __attribute__((reqd_work_group_size(GROUP, 1, 1))) void
#define FUNCTION static inline __attribute__((always_inline))
#define GLOBAL __global
#define SHARED __local  // declares a group's own memory
#define LOCAL __local   // points into it
#define BARRIER() barrier(CLK_LOCAL_MEM_FENCE)
#define THREAD ((int)get_local_id(0))
#define GROUP_ID ((i64)get_group_id(0))
#define GROUPS ((i64)get_num_groups(0))
#define HIGH_PRODUCT(a, b) mul_hi((u64)(a), (u64)(b))
#define BITS_OF_FLOAT(x) as_uint(x)
#define FLOAT_OF_BITS(x) as_float(x)
typedef long i64;
typedef unsigned long u64;
#else
#define KERNEL extern "C" __global__ __launch_bounds__(GROUP) void
#define FUNCTION static __device__ __forceinline__
#define GLOBAL
#define SHARED __shared__
#define LOCAL
#define BARRIER() __syncthreads()
#define THREAD ((int)threadIdx.x)
#define GROUP_ID ((i64)blockIdx.x)
#define GROUPS ((i64)gridDim.x)
#define HIGH_PRODUCT(a, b) __umul64hi(a, b)
#define BITS_OF_FLOAT(x) __float_as_uint(x)
#define FLOAT_OF_BITS(x) __uint_as_float(x)
#define INFINITY __int_as_float(0x7f800000)
typedef long long i64;
typedef unsigned long long u64;
#endif

typedef unsigned int u32;
typedef unsigned short u16;
typedef unsigned char u8;
#if HAS_FLOAT64
typedef double Wide;
#define CONSTANT(x) x
#else
typedef float Wide;
#define CONSTANT(x) x##f
#endif

// A thread for each of `count` items. Neighbouring threads take neighbouring items.
#define FOR_EACH(i, count) \
  for (i64 i = GROUP_ID * GROUP + THREAD; i < (count); i += GROUPS * GROUP)

// A write in place is left out once a check has failed. All threads see the same flag.
#define GUARD GLOBAL const i64* fault
#define RETURN_AFTER_FAULT() \
  if (fault && *fault) return

// A row-major array. START moves its pointer to its first element.
#define DENSE(type, x) GLOBAL type* x, i64 x##_start
#define START(x) \
  if (x) x += x##_start

// For the numbers of items and of elements in a walk. A GPU divides 32 bits many times faster
// than 64.
FUNCTION i64 quotient(i64 a, i64 b) { return IS_HUGE ? a / b : (i64)((u32)a / (u32)b); }

// A walk over `count` elements, and where those lie in one array. Axes go from the innermost out.
typedef struct {
  i64 count, rank, size[RANK];
} Grid;
typedef struct {
  i64 start, stride[RANK];
} View;

FUNCTION i64 locate(const Grid grid, const View view, i64 i) {
  i64 place = view.start;
#pragma unroll
  for (int axis = 0; axis < RANK; ++axis) {
    if (axis + 1 >= grid.rank) return place + i * view.stride[axis];
    const i64 outer = quotient(i, grid.size[axis]);
    place += (i - outer * grid.size[axis]) * view.stride[axis];
    i = outer;
  }
  return place;
}

// An array with any strides, and its element i of the walk called `grid`.
#define STRIDED(type, x) GLOBAL type* x, View x##_view
#define AT(x, i) x[locate(grid, x##_view, i)]

// A group's threads in teams of `lanes`, a power of two. A team works on one item, such as a row,
// and its threads lie `apart`: 1 where it reads along memory, and more where the teams interleave.
typedef struct {
  i64 lanes, apart;
} Teams;

FUNCTION int lane_of(const Teams teams) { return THREAD / (int)teams.apart % (int)teams.lanes; }

FUNCTION int team_of(const Teams teams) {
  return teams.apart == 1 ? THREAD / (int)teams.lanes : THREAD % (int)teams.apart;
}

// A team for each of `count` items. Every thread has to reach each barrier, so in the last turn
// `turn + team_of(teams)` may be past the end, and that team only idles.
#define FOR_EACH_TURN(turn, count)                                \
  for (i64 turn = GROUP_ID * (GROUP / (int)teams.lanes); turn < (count); \
       turn += GROUPS * (GROUP / (int)teams.lanes))
