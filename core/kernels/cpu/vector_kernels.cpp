// All the vector kernels, for the instruction set that the build names: SPOOL_TARGET is Highway's
// bit for it, and SPOOL_KERNELS the name under which built_in.cpp finds them.
//
// Highway marks each function with the instruction set. A compiler's flag would not do: it would
// also reach the inline functions that this unit shares with the rest of the program.
#include <hwy/detect_targets.h>
#undef HWY_TARGET
#define HWY_TARGET SPOOL_TARGET

#include <spool/core/kernels/cpu/elementwise/copiers-inl.h>
#include <spool/core/kernels/cpu/elementwise/draw-inl.h>
#include <spool/core/kernels/cpu/elementwise/formulas-inl.h>
#include <spool/core/kernels/cpu/fourier/fourier-inl.h>
#include <spool/core/kernels/cpu/layers/attention-inl.h>
#include <spool/core/kernels/cpu/layers/cells-inl.h>
#include <spool/core/kernels/cpu/layers/depthwise-inl.h>
#include <spool/core/kernels/cpu/layers/optimizer_steps-inl.h>
#include <spool/core/kernels/cpu/layers/pooling-inl.h>
#include <spool/core/kernels/cpu/layers/row_norm-inl.h>
#include <spool/core/kernels/cpu/linalg/rows-inl.h>
#include <spool/core/kernels/cpu/product/patch_product-inl.h>
#include <spool/core/kernels/cpu/product/product-inl.h>
#include <spool/core/kernels/cpu/product/thin_products-inl.h>
#include <spool/core/kernels/cpu/product/winograd-inl.h>
#include <spool/core/kernels/cpu/reducing/product_gradients-inl.h>
#include <spool/core/kernels/cpu/reducing/reducers-inl.h>

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::cpu::HWY_NAMESPACE {
namespace {

class Kernels final : public VectorKernels {
 public:
  int64_t target() const override { return HWY_TARGET; }

  void run(VectorInstruction instruction, Operands inputs, Operands outputs) const override {
    std::visit([&](const auto* each) { run_in_vectors(*each, inputs, outputs); }, instruction);
  }

  SlabKernel copy_kernel(int64_t width) const override { return find_copier(width); }
  SlabKernel find_map_kernel(Formula formula, DType dtype) const override {
    return find_formula(formula, dtype);
  }
  SlabKernel reduce_kernel(Reducer reducer, DType dtype) const override {
    return find_reducer(reducer, dtype);
  }
  CellKernels cell_kernels(Cell cell, DType dtype) const override { return find_cell(cell, dtype); }
  SlabKernel step_kernel(StepRule rule, size_t states, DType dtype) const override {
    return dispatch_floating(dtype, [&]<class T>() { return find_step<T>(rule, states); });
  }
  SlabKernel product_kernel(bool is_one_row, DType dtype) const override {
    return dispatch_floating(
        dtype, [&]<class T>() { return is_one_row ? one_small_row<T> : multiply_small<T>; });
  }

  void multiply_in_registers(const Product<float>& p) const override { multiply_blocks(p); }
  void multiply_in_registers(const Product<double>& p) const override { multiply_blocks(p); }
  int64_t panel_columns(DType dtype) const override { return count_panel_columns(dtype); }
  Array pack_panels(const Array& matrix) const override { return make_panels(matrix); }

  void multiply_one_row(const Product<float>& p) const override { one_row(p); }
  void multiply_one_row(const Product<double>& p) const override { one_row(p); }
  void multiply_one_row(const Product<float, Float16>& p) const override { one_row(p); }
  void multiply_one_row(const Product<float, BFloat16>& p) const override { one_row(p); }
  void multiply_tiny(const Product<float>& p, ProductRun run) const override { tiny(p, run); }
  void multiply_tiny(const Product<double>& p, ProductRun run) const override { tiny(p, run); }

  void multiply_patches(const Array& out, const Array& patches, const Array& factors,
                        const Array* bias, bool depthwise,
                        const Finisher* finisher) const override {
    run_patch_product(out, patches, factors, bias, depthwise, finisher);
  }
  void convolve_depthwise(const DepthwiseRow& row, DType dtype) const override {
    dispatch_floating(dtype, [&]<class T>() { convolve_row<T>(row); });
  }
  void convolve_by_winograd(const Array& y, const Array& x, const Array& w, const Array* bias,
                            Padding padding) const override {
    dispatch_floating(x.dtype(), [&]<class T>() { convolve_squares<T>(y, x, w, bias, padding); });
  }
  std::optional<Array> correlate_by_winograd(const Array& x, const Array& y,
                                             Padding padding) const override {
    return dispatch_floating(x.dtype(),
                             [&]<class T>() { return correlate_squares<T>(x, y, padding); });
  }

  void transform(const FourierWork& work) const override {
    dispatch_floating(work.inputs[0]->dtype(), [&]<class T>() { transform_signals<T>(work); });
  }

  double dot(const double* a, const double* b, int64_t count) const override {
    return dot_rows(a, b, count);
  }
  void add_multiple(double* to, double factor, const double* row, int64_t count) const override {
    add_row(to, factor, row, count);
  }
  void rotate(double* a, double* b, double cosine, double sine, int64_t count) const override {
    rotate_rows(a, b, cosine, sine, count);
  }
};

constinit Kernels these_kernels;

}  // namespace
}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

namespace spool::detail::kernels::cpu {
extern constinit const VectorKernels* const SPOOL_KERNELS = &HWY_NAMESPACE::these_kernels;
}  // namespace spool::detail::kernels::cpu
