#include <spool/core/kernels/cpu/elementwise/slab_kernels.h>
#include <spool/core/kernels/cpu/product/product.h>
#include <spool/core/kernels/cpu/vectors.h>
#include <spool/core/parallel.h>

namespace spool::detail::kernels::cpu {
namespace {

// The widened columns lie as they did, and stay in the second-level cache.
template <class B>
void multiply_widened(const Product<float, B>& part, DType dtype) {
  const bool by_columns = part.b.row_stride == 1;
  const Array wide(by_columns ? Shape{part.columns, part.depth} : Shape{part.depth, part.columns},
                   DType::f32);
  const Matrix<float> lines = Matrix<float>::of(wide);
  copy_kernel(DType::f32,
              dtype)({wide.size(0),
                      wide.size(1),
                      {lines.plane(), (by_columns ? part.b.transposed() : part.b).plane()}});
  vectors().multiply_in_registers({part.rows, part.columns, part.depth, part.out, part.a,
                                   by_columns ? lines.transposed() : lines, part.bias, part.adds});
}

template <class B>
void multiply_in_parts(const Product<float, B>& whole, DType dtype) {
  const bool streams = is_one_row(whole);
  const int64_t wanted =
      streams ? divide_up(whole.columns, num_threads()) : (1 << 16) / whole.depth;
  const int64_t width = std::max<int64_t>(divide_up(wanted, 64), 1) * 64;
  share_out(divide_up(whole.columns, width), width * whole.depth, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i) {
      const Product<float, B> part = whole.part(0, whole.rows, i * width, width);
      streams ? vectors().multiply_one_row(part) : multiply_widened(part, dtype);
    }
  });
}

}  // namespace

void multiply_by_16_bits(const Array& out, const Array& a, const Array& b, const float* bias,
                         bool adds) {
  const auto multiply = [&]<class B>(Matrix<B> weights) {
    multiply_in_parts(Product<float, B>{a.size(0), b.size(1), a.size(1), Matrix<float>::of(out),
                                        Matrix<float>::of(a), weights, bias, adds},
                      b.dtype());
  };
  b.dtype() == DType::f16 ? multiply(Matrix<Float16>::of(b)) : multiply(Matrix<BFloat16>::of(b));
}

}  // namespace spool::detail::kernels::cpu
