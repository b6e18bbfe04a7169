// Each primitive on a batch. A fast path has a rule only where its own axes can take the batch in.
#include <spool/core/graph/attributes.h>
#include <spool/core/graph/vectorizer.h>
#include <spool/core/kernels/launch.h>

#include <algorithm>

namespace spool::detail::graph {
namespace {

using namespace kernels;

using Ins = std::span<const BatchedOperand>;
using Outs = std::span<const Array>;

template <class I, class... Kinds>
concept AnyOf = (std::same_as<I, Kinds> || ...);

// The inputs as `prepare` leaves them, on the outputs' device, where a batch of numbers has to be.
void launch_prepared(const Instruction& instruction, Ins in, Outs out, const auto& prepare) {
  SmallVector<Array, 4> inputs;
  for (const BatchedOperand& input : in) {
    const bool moves = !input.shared && !out.empty() && !std::holds_alternative<Copy>(instruction);
    inputs.push_back(prepare(moves ? move_to(input.all, out[0].device()) : input.all));
  }
  SmallVector<const Array*, 8> all;
  for (const Array& input : inputs) all.push_back(&input);
  for (const Array& output : out) all.push_back(&output);
  const Operands operands(all.data(), all.size());
  launch_any(instruction, operands.first(in.size()), operands.subspan(in.size()));
}

Array as_it_is(const Array& x) { return x; }

// A sample broadcasts from its last axis, so the axes that it lacks go after the batch's.
auto aligned_to(int rank) {
  return [rank](Array x) {
    while (x.rank() < rank) x = x.expand_dims(1);
    return x;
  };
}

// The first two axes as one, if they lie so.
std::optional<Array> folded(const Array& x) {
  return x.try_reshape(x.shape().without_axis(0).with_size(0, x.size(0) * x.size(1)));
}

template <AnyOf<Copy, Solve> I>
bool batch(const I& instruction, Ins in, Outs out) {
  launch_prepared(instruction, in, out, aligned_to(out[0].rank()));
  return true;
}

bool batch(const Map& instruction, Ins in, Outs out) {
  const Array result = out[0].is_dense() ? out[0] : Array::like(out[0]);
  launch_prepared(instruction, in, {&result, 1}, aligned_to(result.rank()));
  if (!out[0].is_dense()) copy(out[0], result);
  return true;
}

bool batch(const Reduce& instruction, Ins in, Outs out) {
  Reduce all{instruction.reducer, instruction.shape.with_axis(0, out[0].size(0)), {0}};
  for (const int axis : instruction.order) all.order.push_back(axis + 1);
  launch_prepared(all, in, out, aligned_to(all.shape.rank()));
  return true;
}

template <AnyOf<ArgReduce, Gather, Scatter, Scan, LinkedScan> I>
bool batch(I instruction, Ins in, Outs out) {
  ++instruction.axis;
  launch_prepared(instruction, in, out, AnyOf<I, Scan, LinkedScan> ? contiguous : as_it_is);
  return true;
}

template <AnyOf<Sort, Search, Cholesky, LogDeterminant, SingularValues, Orthogonalize, Eigenvalues,
                Check, Triangle, Fourier>
              I>
bool batch(const I& instruction, Ins in, Outs out) {
  launch_prepared(instruction, in, out, AnyOf<I, Sort, Search, Fourier> ? contiguous : as_it_is);
  return true;
}

// The batch goes among the columns.
bool batch(const SegmentReduce& instruction, Ins in, Outs out) {
  copy(out[0].transpose(0, 1),
       reduce_segments(instruction.reducer, in[0].all.transpose(0, 1), instruction.offsets));
  return true;
}

bool batch(const Matmul& instruction, Ins in, Outs out) {
  const Array& a = in[0].all;
  const Array& b = in[1].all;
  const Array& result = out[0];
  const Array* bias = in.size() == 3 ? in[2].shared : nullptr;
  const bool is_one_product = result.rank() == 3 && result.is_row_major();
  if (a.shape()[-1] == 1 && !bias && !instruction.adds && result.is_dense()) {
    map_into(result, Formula::multiply, {&a, &b});
  } else if (is_one_product && in[1].shared) {
    const Array tall = reshape(a, {a.size(0) * a.size(1), a.size(2)});
    matmul_into(*folded(result), tall, *in[1].shared, bias, instruction.adds);
  } else if (is_one_product && in[0].shared && result.size(2) == 1 && !bias) {
    matmul_into(result.select(2, 0), b.select(2, 0), turned(*in[0].shared), nullptr,
                instruction.adds);
  } else {
    matmul_into(result, a, b, bias, instruction.adds);
  }
  if (in.size() == 3 && !bias) update(result, Formula::add, aligned_to(result.rank())(in[2].all));
  return true;
}

bool batch(const Ramp& instruction, Ins /*in*/, Outs out) {
  const Array one = Array::like(out[0].select(0, 0));
  launch(instruction, {}, {&one});
  copy(out[0], one);
  return true;
}

bool batch(Random instruction, Ins in, Outs out) {
  instruction.forks = true;
  launch_prepared(instruction, in, out, as_it_is);
  return true;
}

bool batch(const Shuffle& instruction, Ins /*in*/, Outs out) {
  const Array keys = Array::like(out[0]);
  launch(Random{Distribution::integers, instruction.start, 0, INT64_MAX, true}, {}, {&keys});
  launch(Sort{false}, {&keys}, {out.data()});
  return true;
}

// The samples take turns along the run of factors, so that two stretches of it never meet.
bool batch(DropoutFactors instruction, Ins /*in*/, Outs out) {
  const int64_t size = out[0].size(0);
  const int64_t count = out[0].numel() / size;
  instruction.first *= size;
  const Array factors =
      dropout_factors(instruction, {count, size}, out[0].dtype(), out[0].device());
  copy(reshape(out[0], {size, count}), factors.transpose(0, 1));
  return true;
}

template <AnyOf<Attention, AttentionBackward> I>
bool batch(const I& instruction, Ins in, Outs out) {
  if (random_state_of(instruction)) return false;
  launch_prepared(instruction, in, out, as_it_is);
  return true;
}

// The batch joins the images, if the samples share all but those.
template <AnyOf<Convolution, Pooling, Unpooling> I>
bool batch(const I& instruction, Ins in, Outs out) {
  SmallVector<Array, 4> arrays;
  for (const BatchedOperand& input : in) {
    const bool is_weight = std::same_as<I, Convolution> && !arrays.empty();
    if (is_weight && !input.shared) return false;
    const Array& x = input.all;
    const Shape shape = x.shape().without_axis(0).with_size(0, x.size(0) * x.size(1));
    arrays.push_back(is_weight ? *input.shared
                               : reshape(std::same_as<I, Convolution> ? x : contiguous(x), shape));
  }
  if constexpr (std::same_as<I, Convolution>) {
    if (instruction.form == Convolution::Form::correlation) return false;
  }
  for (const Array& output : out) {
    const std::optional<Array> images = folded(output);
    if (!images) return false;
    arrays.push_back(*images);
  }
  SmallVector<const Array*, 4> all;
  for (const Array& array : arrays) all.push_back(&array);
  const Operands operands(all.data(), all.size());
  launch(instruction, operands.first(in.size()), operands.subspan(in.size()));
  return true;
}

}  // namespace

bool launch_batched(const Instruction& instruction, Ins inputs, Outs outputs) {
  if (!outputs.empty() &&
      std::ranges::all_of(outputs, [](const Array& x) { return x.numel() == 0; }))
    return true;
  return instruction.visit([&]<class I>(const I& each) {
    constexpr bool has_rule = requires { batch(each, inputs, outputs); };
    static_assert(has_rule || FastPath<I>, "every primitive has a rule");
    if constexpr (has_rule) return batch(each, inputs, outputs);
    return false;
  });
}

}  // namespace spool::detail::graph
