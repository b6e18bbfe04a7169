// Chooses the kernel for a product, and shares the work out among the threads.
#include <spool/core/kernels/cpu/product/blas.h>
#include <spool/core/kernels/cpu/product/finisher.h>
#include <spool/core/kernels/cpu/product/product.h>
#include <spool/core/kernels/cpu/run.h>
#include <spool/core/parallel.h>
#include <spool/core/system/processor.h>

#include <algorithm>
#include <bit>

namespace spool::detail::kernels::cpu {
namespace {

// Whether the result is one column, in which each element is a dot product with a dense row of a.
template <class T>
bool is_one_column(const Product<T>& p) {
  return p.columns == 1 && p.a.column_stride == 1 && p.b.row_stride == 1;
}

template <class T>
void multiply_one_column(const Product<T>& p) {
  vectors().multiply_one_row(Product<T>{1, p.rows, p.depth, p.out.transposed(), p.b.transposed(),
                                        p.a.transposed(), nullptr, p.adds});
  for (int64_t row = 0; p.bias && row < p.rows; ++row) *p.out.at(row) += *p.bias;
}

// The register blocks lead on the shapes of small networks. BLAS is tuned to each processor's
// caches, which counts in large products, and it has vectors for more processors. On one that is
// newer than itself, it falls back to a kernel without AVX.
template <class T>
bool suits_blas(const Product<T>& p) {
  const bool has_vectors = vectors().panel_columns(dtype_of<T>) != 0;
  return std::min({p.rows, p.columns, p.depth}) >= (has_vectors ? 1024 : 16) && blas_takes(p) &&
         !(has_vectors && blas_kernel() == "Prescott");
}

enum class Way : uint8_t { registers, blas, one_row, one_column };

template <class T>
Way way_for(const Product<T>& p) {
  return is_one_row(p)      ? Way::one_row
         : is_one_column(p) ? Way::one_column
         : suits_blas(p)    ? Way::blas
                            : Way::registers;
}

template <class T>
void multiply_here(const Product<T>& p, Way way) {
  switch (way) {
    case Way::registers: return vectors().multiply_in_registers(p);
    case Way::blas: multiply_by_blas(p); break;
    case Way::one_row: vectors().multiply_one_row(p); break;
    case Way::one_column: multiply_one_column(p); break;
  }
  if (p.finisher) p.finisher->finish(p.out.data, p.rows, p.columns);
}

// The multiply-adds that repay a thread, and the trip of their data to another core.
constexpr int64_t least_product = int64_t{1} << 20;

constexpr int64_t cut_unit = 16;

// A thin product is bound by memory, and takes about as long as one of cut_unit.
template <class T>
double work_of(const Product<T>& product) {
  double work = 1;
  for (const int64_t side : {product.rows, product.columns, product.depth})
    work *= static_cast<double>(std::max(side, cut_unit));
  return work;
}

struct ProductCut {
  int64_t rows, columns;
};

// Cuts the result into about `parts` blocks, across its longer side, since each block packs its
// own copy of both factors. A weight's gradient, whose `a` is transposed, goes by rows, so that
// each core makes the part that it is about to update.
template <class T>
ProductCut cut_product(const Product<T>& product, int64_t parts) {
  const int64_t m = product.rows;
  const int64_t n = product.columns;
  const int64_t row_preference = product.a.row_stride == 1 ? 8 : 1;
  parts = static_cast<int64_t>(
      std::clamp(work_of(product) / least_product, 1.0, static_cast<double>(parts)));
  int64_t down = 1;
  int64_t across = 1;
  for (int64_t factor = 2; parts > 1; ++factor) {
    for (; parts % factor == 0; parts /= factor)
      (row_preference * m / down >= n / across ? down : across) *= factor;
  }
  return {divide_up(m, down * cut_unit) * cut_unit, divide_up(n, across * cut_unit) * cut_unit};
}

template <class T>
void multiply_stacks(const Array& out, const Array& a, const Array& b, const T* bias, bool adds,
                     const Finisher* finisher) {
  const int64_t m = a.shape()[-2];
  const int64_t k = a.shape()[-1];
  const int64_t n = b.shape()[-1];
  const int64_t count = out.rank() == 2 ? 1 : out.numel() / (m * n);
  const auto product = [&](int64_t index) {
    return Product<T>{
        m,    n,   k, Matrix<T>::of(out, index), Matrix<T>::of(a, index), Matrix<T>::of(b, index),
        bias, adds};
  };

  if (count > 1 && is_tiny(product(0))) {
    // In runs along the last axis of the stack, whose matrices lie evenly.
    const int axis = out.rank() - 3;
    share_out(count, 4 * m * k, [&](int64_t begin, int64_t end) {
      for (int64_t run = 0; begin < end; begin += run) {
        run = std::min(end - begin, out.size(axis) - begin % out.size(axis));
        vectors().multiply_tiny(product(begin),
                                {run, out.stride(axis), a.stride(axis), b.stride(axis)});
      }
    });
    if (finisher) finisher->finish_all();
    return;
  }

  // BLAS's bits depend on how a product is cut. So it runs without threads of its own, on blocks
  // that follow from the sizes alone.
  const Way way = way_for(product(0));
  const auto multiply = [&](int64_t index, int64_t row, int64_t column, ProductCut size) {
    Product<T> whole = product(index);
    whole.finisher = finisher;
    multiply_here(whole.part(row, size.rows, column, size.columns), way);
  };
  if (count == 1 && work_of(product(0)) < 2 * least_product) return multiply(0, 0, 0, {m, n});

  const int64_t wanted =
      way == Way::blas ? std::bit_floor(static_cast<uint64_t>(std::max<int64_t>(m * n >> 19, 8)))
                       : num_threads();
  const ProductCut cut = cut_product(product(0), divide_up(wanted, count));
  const int64_t down = divide_up(m, cut.rows);
  const int64_t across = divide_up(n, cut.columns);
  const int64_t grain = down * across > 1 ? 1 : divide_up(least_product / k + 1, m * n);
  parallel_for(count * down * across, grain, [&](int64_t begin, int64_t end) {
    for (int64_t i = begin; i < end; ++i)
      multiply(i / (down * across), i / across % down * cut.rows, i % across * cut.columns, cut);
  });
}

// Whether they lie in the cache, and one thread does their product whole.
bool are_small(const Array& out, const Array& a, const Array& b) {
  constexpr int64_t most = 8192;
  return out.rank() == 2 && std::max(a.numel(), out.numel()) <= most &&
         b.numel() <= (a.size(0) == 1 ? 8 * most : most) && !is_16_bit(b.dtype());
}

template <class T>
void multiply_small_product(const Slab& slab) {
  const Product<T> product = product_of_call<T>(slab);
  multiply_here(product, way_for(product));
}

KernelCall call_of_product(const Matmul& instruction, Operands inputs, const Array& out) {
  const auto plane = [](const Array& x) { return Plane{x.bytes(), x.stride(0), x.stride(1)}; };
  const Array &a = *inputs[0], &b = *inputs[1];
  KernelCall call;
  call.rows = a.size(0);
  call.columns = b.size(1);
  call.depth = a.size(1);
  call.planes[0] = plane(out);
  call.planes[1] = plane(a);
  call.planes[2] = plane(b);
  call.planes[3] = {inputs.size() == 3 ? inputs[2]->bytes() : nullptr, 0, 1};
  call.more = instruction.adds ? &out : nullptr;
  call.kernel = dispatch_floating(out.dtype(), [&]<class T>() {
    const Way way = way_for(product_of_call<T>(call));
    const bool is_plain =
        way == Way::registers || (way == Way::one_row && (b.stride(0) == 1 || call.depth == 1));
    return is_plain && call.depth <= block_depth
               ? vectors().product_kernel(way == Way::one_row, out.dtype())
               : multiply_small_product<T>;
  });
  return call;
}

}  // namespace

// The register blocks add each block of a sum as a whole.
bool adds_as_a_whole(const Array& a, const Array& b) {
  return a.size(1) <= block_depth && vectors().panel_columns(a.dtype()) != 0 && a.size(0) > 1 &&
         b.size(1) > 1;
}

void run(const Matmul& instruction, Operands inputs, Operands outputs) {
  run(instruction, inputs, *outputs[0], nullptr);
}

void run(const Matmul& instruction, Operands inputs, const Array& out, const Finisher* finisher) {
  if (is_16_bit(inputs[1]->dtype())) {
    const float* bias = inputs.size() == 3 ? inputs[2]->data<float>() : nullptr;
    multiply_by_16_bits(out, *inputs[0], *inputs[1], bias, instruction.adds);
    if (finisher) finisher->finish_all();
    return;
  }
  if (are_small(out, *inputs[0], *inputs[1])) {
    call_of_product(instruction, inputs, out).run();
    if (finisher) finisher->finish(out.bytes(), out.size(0), out.size(1));
    return;
  }
  dispatch_floating(out.dtype(), [&]<class T>() {
    const T* bias = inputs.size() == 3 ? inputs[2]->data<T>() : nullptr;
    multiply_stacks(out, *inputs[0], *inputs[1], bias, instruction.adds, finisher);
  });
}

bool bind_calls(const Matmul& instruction, Operands inputs, Operands outputs, Binder& binder) {
  if (!are_small(*outputs[0], *inputs[0], *inputs[1])) return false;
  const KernelCall call = call_of_product(instruction, inputs, *outputs[0]);
  KernelCall& bound = binder.add(call.kernel, call, 4);
  bound.depth = call.depth;
  bound.more = call.more;
  return true;
}

}  // namespace spool::detail::kernels::cpu
