#include <spool/core/kernels/cpu/product/blas.h>

#include <cblas.h>
#include <dlfcn.h>
#include <sys/resource.h>

#include <limits>
#include <optional>

namespace spool::detail::kernels::cpu {
namespace {

struct OpenBlas {
  decltype(&cblas_sgemm) sgemm;
  decltype(&cblas_dgemm) dgemm;
  std::string kernel;
};

template <class Function>
Function* function_of(void* library, const char* name) {
  return reinterpret_cast<Function*>(dlsym(library, name));
}

// Only the build on POSIX threads will do. The serial one must not be entered by two threads at
// once, and that on OpenMP changes the program's own count of threads.
std::optional<OpenBlas> load_openblas() {
  void* library = dlopen("libopenblas.so.0", RTLD_NOW | RTLD_LOCAL);
  if (!library) return std::nullopt;
  if (function_of<int()>(library, "openblas_get_parallel")() != OPENBLAS_THREAD)
    return std::nullopt;
  function_of<void(int)>(library, "openblas_set_num_threads")(1);
  return OpenBlas{function_of<decltype(cblas_sgemm)>(library, "cblas_sgemm"),
                  function_of<decltype(cblas_dgemm)>(library, "cblas_dgemm"),
                  function_of<char*()>(library, "openblas_get_corename")()};
}

// It takes 128 MB for each thread, and where that is refused it asks again for ever.
const OpenBlas* openblas() {
  for (const auto resource : {RLIMIT_AS, RLIMIT_DATA}) {
    rlimit limit{};
    if (getrlimit(resource, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY) return nullptr;
  }
  static const std::optional<OpenBlas>& loaded = *new std::optional(load_openblas());
  return loaded ? &*loaded : nullptr;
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
  if (!blas) return multiply_in_registers(p);
  if (p.bias) copy_matrix(p.out, {const_cast<T*>(p.bias), 0, 1}, p.rows, p.columns);
  const auto [m, n, k] = std::array{static_cast<blasint>(p.rows), static_cast<blasint>(p.columns),
                                    static_cast<blasint>(p.depth)};
  const BlasLayout a(p.a, m, k);
  const BlasLayout b(p.b, k, n);
  const auto gemm = std::get<std::same_as<T, float> ? 0 : 1>(std::pair(blas->sgemm, blas->dgemm));
  gemm(CblasRowMajor, a.order, b.order, m, n, k, 1, p.a.data, a.leading, p.b.data, b.leading,
       p.bias || p.adds ? 1 : 0, p.out.data, BlasLayout(p.out, m, n).leading);
}

template bool blas_takes(const Product<float>&);
template bool blas_takes(const Product<double>&);
template void multiply_by_blas(const Product<float>&);
template void multiply_by_blas(const Product<double>&);

std::string blas_kernel_name() {
  const OpenBlas* blas = openblas();
  return blas ? blas->kernel : "none";
}

}  // namespace spool::detail::kernels::cpu
