#include <spool/core/kernels/gpu/call.h>
#include <spool/core/kernels/gpu/run.h>

namespace spool::detail::kernels::gpu {
namespace {

void gather_or_fill(Gpu& gpu, const Array& out, const Array& x, int axis, const Array& indices,
                    Scalar fill) {
  Strides strides = x.strides();
  strides[axis] = 0;
  const Array starts = x.view(out.shape(), strides);
  Call(gpu, {"gather", "gather", x.dtype()})
      .walk(out.shape(), out.memory_order(), {&out, &starts, &indices})
      .integers({x.size(axis), x.stride(axis)})
      .numbers({fill}, x.dtype())
      .run(out.numel());
}

// The places along `axis` in the order of their indices, found once for the copies of an expanded
// view.
Array order_by_index(Array indices, int axis) {
  for (int other = 0; other < indices.rank(); ++other) {
    if (other != axis && indices.stride(other) == 0) indices = indices.slice(other, 0, 1);
  }
  return sorted_indices(indices, axis, indices.size(axis), false);
}

}  // namespace

void run(Gpu& gpu, const Check& instruction, Operands inputs, Operands /*outputs*/) {
  const Array& numbers = *inputs[0];
  Call(gpu, {"check", "check", DType::i64, DType::i64, {}, Reducer::min})
      .fault()
      .walk(numbers.shape(), row_major_order(numbers.rank()), inputs)
      .integers({instruction.size, instruction.ignored ? 1 : 0, instruction.ignored.value_or(0),
                 gpu.enlist(instruction)})
      .run(group_size);
}

void run(Gpu& gpu, const Gather& instruction, Operands inputs, Operands outputs) {
  gather_or_fill(gpu, *outputs[0], *inputs[0], instruction.axis, *inputs[1], 0);
}

void run(Gpu& gpu, const PickRows& instruction, Operands inputs, Operands outputs) {
  const Array& out = *outputs[0];
  const Array picks = spread(table(instruction.picks, out.device()), 0, out.shape());
  gather_or_fill(gpu, out, *inputs[0], 0, picks, instruction.fill);
}

// Sorted, the values that meet in one element lie side by side, and one thread takes them in order.
void run(Gpu& gpu, const Scatter& instruction, Operands inputs, Operands outputs) {
  const Array& target = *outputs[0];
  const Array& indices = *inputs[0];
  const Array& values = *inputs[1];
  const int axis = instruction.axis;
  const int64_t length = indices.size(axis);
  const std::optional<Array> order =
      length > 1 ? std::optional(order_by_index(indices, axis)) : std::nullopt;
  Call(gpu, {"scatter", "scatter", target.dtype()})
      .guard(target)
      .walk(indices.shape().with_size(axis, 1), target.memory_order(),
            {&target, &indices, &values, order ? &*order : nullptr})
      .integers({length, target.size(axis), target.stride(axis), indices.stride(axis),
                 values.stride(axis), order ? order->stride(axis) : 0, instruction.adds ? 1 : 0})
      .run(indices.numel());
}

void run(Gpu& gpu, const RepeatRows& instruction, Operands inputs, Operands outputs) {
  const Array out = as_matrix(*outputs[0]);
  const Array offsets = table(instruction.offsets, out.device());
  Call(gpu, {"gather", "repeat_rows", out.dtype()})
      .dense({&out, inputs[0], &offsets})
      .integers({out.numel(), out.size(1), offsets.numel() - 1})
      .run(out.numel());
}

// A merge sort in which each element finds its own place, so no thread waits for another.
void run(Gpu& gpu, const Sort& instruction, Operands inputs, Operands outputs) {
  constexpr int64_t first_run = 128;
  const Array& x = *inputs[0];
  const Array& out = *outputs[0];
  const int64_t length = x.shape()[-1];
  std::optional<Array> runs;
  for (int64_t width = first_run; !runs || width / 2 < length; width *= 2) {
    const bool is_result = width >= length && out.shape() == x.shape();
    const Array longer = is_result ? out : Array::like(x, DType::i64);
    Call(gpu, {"sort", "sort_runs", x.dtype()})
        .dense({&longer, runs ? &*runs : nullptr, &x})
        .integers({x.numel(), length, width, instruction.descending ? 1 : 0})
        .run(x.numel());
    runs = longer;
  }
  if (out.shape() != x.shape()) copy(out, runs->slice(x.rank() - 1, 0, out.shape()[-1]));
}

void run(Gpu& gpu, const Search& instruction, Operands inputs, Operands outputs) {
  const Array& points = *inputs[1];
  Call(gpu, {"sort", "search", points.dtype()})
      .dense(outputs)
      .dense(inputs)
      .integers({points.numel(), inputs[0]->shape()[-1], points.shape()[-1],
                 instruction.with_equal ? 1 : 0})
      .run(points.numel());
}

void run(Gpu& gpu, const WeighTargets& instruction, Operands inputs, Operands outputs) {
  const Array& weights = *inputs[1];
  Call(gpu, {"targets", "weigh_targets", weights.dtype()})
      .dense(outputs)
      .dense(inputs)
      .integers({inputs[0]->numel(), weights.numel(), weights.stride(0), instruction.ignored,
                 instruction.average ? 1 : 0})
      .run(group_size);
}

}  // namespace spool::detail::kernels::gpu
