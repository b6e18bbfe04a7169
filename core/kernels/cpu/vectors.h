#pragma once

// The kernels that are written in vectors. vector_kernels.cpp is compiled once for each
// instruction set, and vectors() is the one in use.
#include <spool/core/detail/float16.h>
#include <spool/core/kernels/cpu/fourier/plan.h>
#include <spool/core/kernels/cpu/layers/cells.h>
#include <spool/core/kernels/cpu/product/product.h>
#include <spool/core/kernels/instruction.h>

#include <atomic>

namespace spool::detail::kernels::cpu {

using VectorInstruction = std::variant<const Attention*, const AttentionBackward*, const Pooling*,
                                       const Unpooling*, const RowNorm*, const RowNormBackward*,
                                       const ProductGradients*, const Random*, const Shuffle*>;
using StepRule =
    std::variant<const SgdStep*, const AdamStep*, const RmspropStep*, const AdagradStep*>;

/// One row of one image of a depthwise convolution. All are dense, with the channels last.
struct DepthwiseRow {
  const ConvGeometry& geometry;
  int64_t index;
  void* out;
  const void *image, *weights, *bias;  ///< the last may be null
};

/// Unless it says otherwise, a kernel takes float32 and float64.
class VectorKernels {
 public:
  /// Highway's bit for the instruction set, on which lower is better.
  virtual int64_t target() const = 0;

  virtual void run(VectorInstruction instruction, Operands inputs, Operands outputs) const = 0;

  /// Copies plane 1 to plane 0, for any elements of `width` bytes.
  virtual SlabKernel copy_kernel(int64_t width) const = 0;
  /// For a formula of the table. This and the next take what feed() gives.
  SlabKernel map_kernel(Formula formula, DType dtype) const {
    const size_t place = dispatch_floating(dtype, []<class T>() { return sizeof(T) / 8; });
    std::atomic<SlabKernel>& known = map_kernels_[static_cast<size_t>(formula)][place];
    if (!known.load(std::memory_order_relaxed)) [[unlikely]]
      known = find_map_kernel(formula, dtype);
    return known.load(std::memory_order_relaxed);
  }
  /// Combines a slab's inputs into the values that its output already has.
  virtual SlabKernel reduce_kernel(Reducer reducer, DType dtype) const = 0;
  virtual CellKernels cell_kernels(Cell cell, DType dtype) const = 0;
  /// Its planes are dense rows: the gradient, the parameter, and so many states. `more` is the
  /// rule.
  virtual SlabKernel step_kernel(StepRule rule, size_t states, DType dtype) const = 0;
  /// For what product_of_call() reads, of one block at most. With one row, b has dense columns or a
  /// single row.
  virtual SlabKernel product_kernel(bool is_one_row, DType dtype) const = 0;

  /// In register blocks, on the calling thread. An element's bits depend on its row of `a` and its
  /// column of `b` alone, so a product may be cut into parts in any way.
  virtual void multiply_in_registers(const Product<float>& product) const = 0;
  virtual void multiply_in_registers(const Product<double>& product) const = 0;
  /// The columns of the widest register block; 0 without vectors.
  virtual int64_t panel_columns(DType dtype) const = 0;
  /// [k, n] as [panels, k, width], for the right side of many small products, such as a
  /// recurrence's weight. Each of them would otherwise pack it anew.
  virtual Array pack_panels(const Array& matrix) const = 0;

  /// For products that are too thin or too small to repay packing, on the calling thread. An
  /// element's bits depend on `a` and on its column of `b` alone.
  virtual void multiply_one_row(const Product<float>& product) const = 0;
  virtual void multiply_one_row(const Product<double>& product) const = 0;
  virtual void multiply_one_row(const Product<float, Float16>& product) const = 0;
  virtual void multiply_one_row(const Product<float, BFloat16>& product) const = 0;
  virtual void multiply_tiny(const Product<float>& first, ProductRun run) const = 0;
  virtual void multiply_tiny(const Product<double>& first, ProductRun run) const = 0;

  /// out[g, row, n] = bias[g, n] + the sum over k of patches[g, row, k] * factors[g, k, n].
  ///
  /// `row` and `k` each stand for three axes with any strides, so `patches` can be an overlapping
  /// view of an image, and is never copied out. `out` and `bias` are dense along n, and `bias` may
  /// be null. With `depthwise`, column n reads the element that lies n places after
  /// patches[g, row, k].
  ///
  /// A long sum is cut into runs by the sizes alone, so its bits do not depend on the threads. With
  /// a finisher, `out` is all of its result.
  virtual void multiply_patches(const Array& out, const Array& patches, const Array& factors,
                                const Array* bias, bool depthwise,
                                const Finisher* finisher = nullptr) const = 0;

  virtual void convolve_depthwise(const DepthwiseRow& row, DType dtype) const = 0;

  /// Fills y with a 3x3 convolution that has no stride, dilation or groups. Images are row-major,
  /// as [batch, rows, columns, channels]. w is [3, 3, in, out], and the bias is dense, or null.
  virtual void convolve_by_winograd(const Array& y, const Array& x, const Array& w,
                                    const Array* bias, Padding padding) const = 0;
  /// The weight's gradient, where y is the output's. A tap that meets only zeros gets exactly 0.
  /// There is none where that takes too many plain sums, or where a value is not finite.
  virtual std::optional<Array> correlate_by_winograd(const Array& x, const Array& y,
                                                     Padding padding) const = 0;

  virtual void transform(const FourierWork& work) const = 0;

  /// The steps of the decompositions, on dense rows of `count` numbers.
  virtual double dot(const double* a, const double* b, int64_t count) const = 0;
  virtual void add_multiple(double* to, double factor, const double* row, int64_t count) const = 0;
  /// (a, b) becomes (cosine a + sine b, cosine b - sine a).
  virtual void rotate(double* a, double* b, double cosine, double sine, int64_t count) const = 0;

 protected:
  ~VectorKernels() = default;

 private:
  virtual SlabKernel find_map_kernel(Formula formula, DType dtype) const = 0;

  // Finding one would take a small op a twentieth of its time.
  mutable std::array<std::array<std::atomic<SlabKernel>, 2>, table_size> map_kernels_{};
};

/// Those that this build has, the best first.
std::span<const VectorKernels* const> built_vector_kernels();

/// Null until an op first needs it.
inline constinit std::atomic<const VectorKernels*> chosen_vectors = nullptr;
const VectorKernels& choose_best_vectors();

inline const VectorKernels& vectors() {
  const VectorKernels* chosen = chosen_vectors.load(std::memory_order_relaxed);
  return chosen ? *chosen : choose_best_vectors();
}

template <class T>
void copy_matrix(Matrix<T> to, Matrix<T> from, int64_t rows, int64_t columns) {
  vectors().copy_kernel(sizeof(T))({rows, columns, {to.plane(), from.plane()}});
}

}  // namespace spool::detail::kernels::cpu
