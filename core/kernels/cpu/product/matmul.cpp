// Chooses between spool's register blocks and BLAS, and shares a product out among the threads.
#include <spool/core/kernels/cpu/product/product.h>
#include <spool/core/kernels/cpu/run.h>
#include <spool/core/parallel.h>

#include <cblas.h>

#include <algorithm>
#include <bit>
#include <limits>

namespace spool::detail::kernels::cpu {
namespace {

// A matrix as BLAS describes it. It has no leading size unless its rows or columns are dense.
struct BlasLayout {
  template <class T>
  BlasLayout(Matrix<T> x, int64_t rows, int64_t columns) {
    for (const CBLAS_TRANSPOSE each : {CblasNoTrans, CblasTrans}) {
      const int64_t stride = rows == 1 ? columns : x.row_stride;
      if ((columns == 1 || x.column_stride == 1) && stride >= columns &&
          std::max(stride, rows) <= std::numeric_limits<int32_t>::max()) {
        order = each;
        leading = static_cast<blasint>(stride);
        return;
      }
      x = x.transposed();
      std::swap(rows, columns);
    }
  }

  CBLAS_TRANSPOSE order = CblasNoTrans;
  blasint leading = 0;
};

// Whether each element of the result is the dot product of one vector and a dense line of a matrix.
template <class T>
bool is_dot_products(const Product<T>& p) {
  const bool dense = p.a.column_stride == 1 && p.b.row_stride == 1;
  return dense && (p.rows == 1 || p.columns == 1);
}

// The register blocks lead on the shapes of small networks. BLAS is tuned to each processor's
// caches, which counts in large products, and it does not pack a matrix that is read only once.
template <class T>
bool suits_blas(const Product<T>& p) {
  constexpr int64_t large = 1024;
  return (is_dot_products(p) || std::min({p.rows, p.columns, p.depth}) >= large ||
          panel_columns(dtype_of<T>) == 0) &&
         BlasLayout(p.a, p.rows, p.depth).leading != 0 &&
         BlasLayout(p.b, p.depth, p.columns).leading != 0 &&
         BlasLayout(p.out, p.rows, p.columns).leading != 0;
}

template <class T>
void multiply_by_blas(const Product<T>& p, auto gemv, auto gemm) {
  [[maybe_unused]] static const bool single_threaded = (openblas_set_num_threads(1), true);
  if (p.bias) copy_matrix(p.out, {const_cast<T*>(p.bias), 0, 1}, p.rows, p.columns);
  const T keep = p.bias || p.adds ? 1 : 0;
  const auto [m, n, k] = std::array{static_cast<blasint>(p.rows), static_cast<blasint>(p.columns),
                                    static_cast<blasint>(p.depth)};
  const BlasLayout a(p.a, m, k);
  const BlasLayout b(p.b, k, n);
  const BlasLayout out(p.out, m, n);
  if (!is_dot_products(p) || k == 1) {
    gemm(CblasRowMajor, a.order, b.order, m, n, k, 1, p.a.data, a.leading, p.b.data, b.leading,
         keep, p.out.data, out.leading);
    return;
  }
  // Some versions of gemv multiply the old values by 0, and so would pass on a NaN among them.
  T zero = 0;
  if (keep == 0) copy_matrix(p.out, {&zero, 0, 0}, m, n);
  if (n == 1) {
    gemv(CblasRowMajor, CblasNoTrans, m, k, 1, p.a.data, a.leading, p.b.data, 1, 1, p.out.data,
         out.leading);
  } else {
    gemv(CblasRowMajor, CblasNoTrans, n, k, 1, p.b.data, b.leading, p.a.data, 1, 1, p.out.data, 1);
  }
}

void multiply_by_blas(const Product<float>& p) { multiply_by_blas(p, cblas_sgemv, cblas_sgemm); }
void multiply_by_blas(const Product<double>& p) { multiply_by_blas(p, cblas_dgemv, cblas_dgemm); }

// The multiply-adds that repay a thread, and the trip of their data to another core.
constexpr int64_t least_product = int64_t{1} << 20;

struct ProductCut {
  int64_t rows, columns;
};

// Cuts the result into about `parts` blocks, across its longer side, since each block packs its
// own copy of both factors. A weight's gradient, whose `a` is transposed, goes by rows, so that
// each core makes the part that it is about to update.
template <class T>
ProductCut cut_product(const Product<T>& product, int64_t parts) {
  constexpr int64_t unit = 16;
  const int64_t m = product.rows;
  const int64_t n = product.columns;
  const int64_t row_preference = product.a.row_stride == 1 ? 8 : 1;
  // A thin product is bound by memory, and takes about as long as one of `unit`.
  double work = 1;
  for (const int64_t side : {m, n, product.depth})
    work *= static_cast<double>(std::max(side, unit));
  parts = static_cast<int64_t>(std::clamp(work / least_product, 1.0, static_cast<double>(parts)));
  int64_t down = 1;
  int64_t across = 1;
  for (int64_t factor = 2; parts > 1; ++factor) {
    for (; parts % factor == 0; parts /= factor)
      (row_preference * m / down >= n / across ? down : across) *= factor;
  }
  return {divide_up(m, down * unit) * unit, divide_up(n, across * unit) * unit};
}

template <class T>
void multiply_stacks(const Array& out, const Array& a, const Array& b, const T* bias, bool adds) {
  const int64_t m = a.shape()[-2];
  const int64_t k = a.shape()[-1];
  const int64_t n = b.shape()[-1];
  const int64_t count = out.numel() / (m * n);
  const auto product = [&](int64_t index) {
    return Product<T>{
        m,    n,   k, Matrix<T>::of(out, index), Matrix<T>::of(a, index), Matrix<T>::of(b, index),
        bias, adds};
  };

  // BLAS's bits depend on how a product is cut. So it runs without threads of its own, on blocks
  // that follow from the sizes alone.
  const bool blas = suits_blas(product(0));
  const int64_t wanted =
      blas ? std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(m * n >> 19, 8)))
           : num_threads();
  const ProductCut cut = cut_product(product(0), divide_up(wanted, count));
  const int64_t down = divide_up(m, cut.rows);
  const int64_t across = divide_up(n, cut.columns);
  const int64_t grain = down * across > 1 ? 1 : divide_up(least_product / k + 1, m * n);
  parallel_for(count * down * across, grain, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Product<T> block =
          product(i / (down * across))
              .part(i / across % down * cut.rows, cut.rows, i % across * cut.columns, cut.columns);
      blas ? multiply_by_blas(block) : multiply_in_registers(block);
    }
  });
}

}  // namespace

// The register blocks add each block of a sum as a whole.
bool adds_as_a_whole(const Array& a, const Array& b) {
  return a.size(1) <= block_depth && panel_columns(a.dtype()) != 0 && a.size(0) > 1 &&
         b.size(1) > 1;
}

void run(const Matmul& instruction, Operands inputs, Operands outputs) {
  dispatch_floating(outputs[0]->dtype(), [&]<class T>() {
    const T* bias = inputs.size() == 3 ? inputs[2]->data<T>() : nullptr;
    multiply_stacks(*outputs[0], *inputs[0], *inputs[1], bias, instruction.adds);
  });
}

}  // namespace spool::detail::kernels::cpu
