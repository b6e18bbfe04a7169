#include <spool/core/broadcast.h>
#include <spool/core/error.h>
#include <spool/core/kernels/copy.h>
#include <spool/core/kernels/matmul.h>
#include <spool/core/kernels/reduce.h>
#include <spool/core/parallel.h>

#include <cblas.h>

#include <algorithm>
#include <limits>

namespace spool::detail::kernels {
namespace {

constexpr int64_t largest_blas_size = std::numeric_limits<int32_t>::max();

// The last two axes of an array, as BLAS describes a matrix.
struct Layout {
  bool transposed;
  int64_t leading;

  int64_t offset(int64_t row, int64_t column) const {
    return transposed ? column * leading + row : row * leading + column;
  }
  CBLAS_TRANSPOSE flag() const { return transposed ? CblasTrans : CblasNoTrans; }
};

std::optional<Layout> blas_layout(const Array& x) {
  for (const bool transposed : {false, true}) {
    const int outer = x.rank() - (transposed ? 1 : 2);
    const int inner = x.rank() - (transposed ? 2 : 1);
    const int64_t leading = x.size(outer) == 1 ? x.size(inner) : x.stride(outer);
    const bool dense_lines = x.size(inner) == 1 || x.stride(inner) == 1;
    if (dense_lines && leading >= x.size(inner) && leading <= largest_blas_size) {
      return Layout{transposed, leading};
    }
  }
  return std::nullopt;
}

// A stack of matrices that BLAS can read.
struct Matrices {
  Matrices(const Array& x, const Shape& batch)
      : array((blas_layout(x) ? x : pack(x))
                  .broadcast_to(batch.with_axis(-1, x.shape()[-2]).with_axis(-1, x.shape()[-1]))),
        layout(blas_layout(array).value()) {}  // NOLINT(bugprone-unchecked-optional-access)

  template <class T>
  T* at(int64_t matrix, int64_t row, int64_t column) const {
    int64_t offset = layout.offset(row, column);
    for (int axis = array.rank() - 2; axis-- > 0;) {
      offset += matrix % array.size(axis) * array.stride(axis);
      matrix /= array.size(axis);
    }
    return array.data<T>() + offset;
  }

  Array array;
  Layout layout;
};

struct Block {
  int64_t rows;
  int64_t columns;
};

// OpenBLAS's own threads would change a product's bits with their count. So it runs on one thread,
// on blocks of the result whose size depends on the shapes alone. Each block packs its operands
// anew, so there are only a few until they are large.
Block choose_block(int64_t batch, int64_t m, int64_t n, int64_t k) {
  constexpr int64_t least_work = int64_t{1} << 21;
  Block block{m, n};
  for (int64_t blocks = batch;; blocks *= 2) {
    int64_t& side = block.rows >= block.columns ? block.rows : block.columns;
    const int64_t longest_kept = blocks < 2 ? 63 : blocks < 8 ? 255 : 1023;
    if (side <= longest_kept || block.rows * block.columns < 2 * least_work / k) return block;
    side = divide_up(side, 32) * 16;
  }
}

template <class T>
void multiply(const Array& out, const Array& a, const Array& b, T keep) {
  [[maybe_unused]] static const bool single_threaded = (openblas_set_num_threads(1), true);
  const int64_t m = a.shape()[-2];
  const int64_t k = a.shape()[-1];
  const int64_t n = b.shape()[-1];
  if (std::max({m, n, k}) > largest_blas_size) {
    throw ShapeError("matmul: {} times {} has a side over {}", a.shape(), b.shape(),
                     largest_blas_size);
  }

  const Shape batch = out.shape().between(0, out.rank() - 2);
  const Matrices left(a, batch);
  const Matrices right(b, batch);
  const Matrices result(out, batch);
  const Block block = choose_block(batch.numel(), m, n, k);
  const int64_t down = divide_up(m, block.rows);
  const int64_t across = divide_up(n, block.columns);

  const auto multiply_block = [&](int64_t index) {
    const int64_t matrix = index / (down * across);
    const int64_t row = index / across % down * block.rows;
    const int64_t column = index % across * block.columns;
    const auto size = [](int64_t value) { return static_cast<blasint>(value); };
    const auto call = [&](auto gemm) {
      gemm(CblasRowMajor, left.layout.flag(), right.layout.flag(),
           size(std::min(block.rows, m - row)), size(std::min(block.columns, n - column)), size(k),
           1, left.at<T>(matrix, row, 0), size(left.layout.leading), right.at<T>(matrix, 0, column),
           size(right.layout.leading), keep, result.at<T>(matrix, row, column),
           size(result.layout.leading));
    };
    if constexpr (std::same_as<T, float>) {
      call(cblas_sgemm);
    } else {
      call(cblas_dgemm);
    }
  };
  // About sixteen multiply-adds cost as much as one element of an elementwise op.
  const int64_t grain = grain_for(block.rows * block.columns * divide_up(k, 16));
  parallel_for(batch.numel() * down * across, grain, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) multiply_block(index);
  });
}

}  // namespace

Array matmul(const Array& a, const Array& b) {
  const Shape shape =
      spool::broadcast_shapes(a.shape().with_size(-1, 1), b.shape().with_size(-2, 1));
  if (a.numel() == 0 || b.numel() == 0) return kernels::full(shape, 0, a.dtype());
  if (!is_floating(a.dtype())) {
    const Array sums = multiply_and_sum(a.expand_dims(a.rank()), b.expand_dims(b.rank() - 2),
                                        shape.with_axis(-2, 1));
    return reshape(sums, shape);
  }
  // A stack of matrices times one matrix is one tall product.
  if (a.rank() > 2 && b.rank() == 2) {
    const auto tall = a.try_reshape({a.numel() / b.size(0), b.size(0)});
    if (tall) return reshape(matmul(*tall, b), shape);
  }
  Array out(shape, a.dtype());
  dispatch_floating(a.dtype(), [&]<class T>() { multiply<T>(out, a, b, 0); });
  return out;
}

void add_matmul(const Array& out, const Array& a, const Array& b) {
  if (a.numel() == 0 || b.numel() == 0) return;
  dispatch_floating(a.dtype(), [&]<class T>() { multiply<T>(out, a, b, 1); });
}

}  // namespace spool::detail::kernels
