#include <spool/core/kernels/cpu/product/blas.h>
#include <spool/core/kernels/cpu/vectors.h>
#include <spool/core/system/detail/library.h>
#include <spool/core/system/detail/process.h>
#include <spool/core/system/processor.h>

#include <cblas.h>

#include <limits>

namespace spool::detail::kernels::cpu {
namespace {

struct OpenBlas {
  Library library;
  Import<decltype(cblas_sgemm)> sgemm{library, "cblas_sgemm"};
  Import<decltype(cblas_dgemm)> dgemm{library, "cblas_dgemm"};
  Import<char*()> kernel{library, "openblas_get_corename"};
};

// Only the build on POSIX threads will do. The serial one must not be entered by two threads at
// once, and that on OpenMP changes the program's own count of threads.
const OpenBlas* load_openblas() try {
  const Library library({"libopenblas.so.0"}, "");
  if (Import<int()>(library, "openblas_get_parallel").call() != OPENBLAS_THREAD) return nullptr;
  Import<void(int)>(library, "openblas_set_num_threads").call(1);
  static const OpenBlas blas{library};
  return &blas;
} catch (const DeviceError&) {
  return nullptr;
}

// It takes 128 MB for each thread, and where that is refused it asks again for ever.
const OpenBlas* openblas() {
  if (has_memory_limit()) return nullptr;
  static const OpenBlas* const loaded = load_openblas();
  return loaded;
}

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

}  // namespace

template <class T>
bool blas_takes(const Product<T>& p) {
  return BlasLayout(p.a, p.rows, p.depth).leading != 0 &&
         BlasLayout(p.b, p.depth, p.columns).leading != 0 &&
         BlasLayout(p.out, p.rows, p.columns).leading != 0 && openblas();
}

template <class T>
void multiply_by_blas(const Product<T>& p) {
  const OpenBlas* blas = openblas();
  if (!blas) return vectors().multiply_in_registers(p);
  if (p.bias) copy_matrix(p.out, {const_cast<T*>(p.bias), 0, 1}, p.rows, p.columns);
  const auto [m, n, k] = std::array{static_cast<blasint>(p.rows), static_cast<blasint>(p.columns),
                                    static_cast<blasint>(p.depth)};
  const BlasLayout a(p.a, m, k);
  const BlasLayout b(p.b, k, n);
  const auto gemm =
      std::get<std::same_as<T, float> ? 0 : 1>(std::pair(blas->sgemm.call, blas->dgemm.call));
  gemm(CblasRowMajor, a.order, b.order, m, n, k, 1, p.a.data, a.leading, p.b.data, b.leading,
       p.bias || p.adds ? 1 : 0, p.out.data, BlasLayout(p.out, m, n).leading);
}

template bool blas_takes(const Product<float>&);
template bool blas_takes(const Product<double>&);
template void multiply_by_blas(const Product<float>&);
template void multiply_by_blas(const Product<double>&);

}  // namespace spool::detail::kernels::cpu

std::string spool::blas_kernel() {
  const auto* blas = detail::kernels::cpu::openblas();
  return blas ? blas->kernel.call() : "none";
}
