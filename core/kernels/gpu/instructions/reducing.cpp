#include <spool/core/kernels/gpu/call.h>
#include <spool/core/kernels/gpu/run.h>
#include <spool/core/parallel.h>

#include <algorithm>

namespace spool::detail::kernels::gpu {
namespace {

// A shape taken apart into items, such as the outputs of a sum, and the terms of each.
struct Division {
  Division(const Shape& shape, Shape collapsed, AxisOrder axis_order)
      : items(std::move(collapsed)), terms(shape), order(std::move(axis_order)) {
    for (const int axis : order) {
      if (items[axis] == shape[axis]) terms[axis] = 1;
      if (shape[axis] != 1) along = items[axis] != shape[axis];
    }
  }

  Shape items, terms;
  AxisOrder order;
  bool along = false;  // whether the innermost axis is one of the terms'
};

// Some segments of a matrix's rows, as items of [segments, columns].
struct SegmentItems {
  SegmentItems(const Array& x, std::span<const int64_t> offsets)
      : rows(as_matrix(x)),
        starts(rows.view({std::ssize(offsets) - 1, rows.size(1)}, {0, 1})),
        bounds(table(offsets, x.device()).view(starts.shape(), {1, 0})),
        mean_length(divide_up(rows.size(0), starts.size(0))) {}

  Array rows;
  Array starts;  // of each item's column
  Array bounds;  // the offset of each item's segment, which the next one follows
  int64_t mean_length;
};

// With few items, each is cut into parts, so that there are threads enough to fill the device.
int64_t count_parts(int64_t items, int64_t length, const Teams& teams) {
  constexpr int64_t threads_wanted = 65536;
  const int64_t for_a_thread = length / teams.lanes;
  if (for_a_thread <= 64) return 1;
  return std::clamp<int64_t>(threads_wanted / (items * teams.lanes), 1, for_a_thread / 16);
}

// `add_walks` adds the kernel's two Grids for the array that it is to write.
void reduce_in_parts(Gpu& gpu, Reducer reducer, const Array& out, int64_t length, bool along,
                     FunctionRef<void(Call&, const Array&)> add_walks) {
  const int64_t items = out.numel();
  const Teams teams(items, length, along);
  const int64_t parts = count_parts(items, length, teams);
  const Array partials = parts == 1 ? out : Array({parts, items}, out.dtype(), out.device());
  Variant variant{"reduce", "reduce", out.dtype()};
  variant.reducer = reducer == Reducer::dot ? Reducer::sum : reducer;
  Call call(gpu, variant);
  add_walks(call, partials.view(out.shape(), out.strides()));
  call.integers({parts}).run(items * parts, teams);
  if (parts == 1) return;
  const Array row = out.view({1, items}, {0, 1});
  run(gpu, Reduce{variant.reducer, partials.shape(), {0, 1}}, {&partials}, {&row});
}

Variant seeking(Reducer max_or_min, DType dtype) {
  return {"arg_reduce", "arg_reduce", dtype, dtype, {}, max_or_min};
}

}  // namespace

void run(Gpu& gpu, const Reduce& instruction, Operands inputs, Operands outputs) {
  if (instruction.reducer == Reducer::chain) {
    const Array terms = map(Formula::chain, *inputs[0], *inputs[1]);
    return run(gpu, Reduce{Reducer::sum, instruction.shape, instruction.order}, {&terms}, outputs);
  }
  const Division division(instruction.shape, outputs[0]->shape(), instruction.order);
  reduce_in_parts(
      gpu, instruction.reducer, *outputs[0], division.terms.numel(), division.along,
      [&](Call& call, const Array& out) {
        call.walk(division.items, division.order, {&out, inputs[0], inputs.optional(1), nullptr})
            .walk_again(division.terms, division.order, {inputs[0], inputs.optional(1)});
      });
}

void run(Gpu& gpu, const SegmentReduce& instruction, Operands inputs, Operands outputs) {
  const SegmentItems segments(*inputs[0], instruction.offsets);
  const Array& rows = segments.rows;
  reduce_in_parts(gpu, instruction.reducer, as_matrix(*outputs[0]), segments.mean_length,
                  rows.size(1) == 1, [&](Call& call, const Array& out) {
                    call.walk(out.shape(), {0, 1},
                              {&out, &segments.starts, nullptr, &segments.bounds})
                        .walk_again({rows.size(0), 1}, {0, 1}, {&rows, nullptr});
                  });
}

void run(Gpu& gpu, const ArgReduce& instruction, Operands inputs, Operands outputs) {
  const Array& x = *inputs[0];
  const int axis = instruction.axis;
  const Array out = outputs[0]->expand_dims(axis);
  const Division division(x.shape(), out.shape(), x.memory_order());
  Call(gpu, seeking(instruction.max_or_min, x.dtype()))
      .walk(division.items, division.order, {&out, &x, nullptr})
      .integers({x.size(axis), x.stride(axis)})
      .run(out.numel(), Teams(out.numel(), x.size(axis), division.along));
}

void run(Gpu& gpu, const SegmentPeaks& instruction, Operands inputs, Operands outputs) {
  const SegmentItems segments(*inputs[0], instruction.offsets);
  const Array out = as_matrix(*outputs[0]);
  Call(gpu, seeking(Reducer::max, inputs[0]->dtype()))
      .walk(out.shape(), {0, 1}, {&out, &segments.starts, &segments.bounds})
      .integers({0, out.size(1)})
      .run(out.numel(), Teams(out.numel(), segments.mean_length, out.size(1) == 1));
}

void run(Gpu& gpu, const Scan& instruction, Operands inputs, Operands outputs) {
  const int axis = instruction.axis;
  const int64_t length = inputs[0]->size(axis);
  const auto oriented = [&](const Array& x) {
    return instruction.from_end ? x.slice(axis, length - 1, length, -1) : x;
  };
  const Array x = oriented(*inputs[0]);
  const Array out = oriented(*outputs[0]);
  const Division division(x.shape(), x.shape().with_size(axis, 1), row_major_order(x.rank()));
  const int64_t lines = division.items.numel();
  Call(gpu, {"scan", "scan", x.dtype()})
      .walk(division.items, division.order, {&out, &x})
      .integers({length, x.stride(axis)})
      .run(lines, Teams(lines, length, division.along));
}

void run(Gpu& gpu, const Softmax& instruction, Operands inputs, Operands outputs) {
  const Array& y = *outputs[0];
  const Division division(y.shape(), instruction.collapsed, y.memory_order());
  const int64_t rows = division.items.numel();
  Call(gpu, {"softmax", "softmax", y.dtype(), y.dtype(), {}, Reducer::max})
      .walk(division.items, division.order, {&y, inputs[0]})
      .walk_again(division.terms, division.order, {&y, inputs[0]})
      .integers({instruction.logarithm ? 1 : 0})
      .run(rows, Teams(rows, division.terms.numel(), division.along));
}

void run(Gpu& gpu, const RowNorm& instruction, Operands inputs, Operands outputs) {
  const int64_t rows = inputs[0]->size(0);
  const int64_t n = inputs[0]->size(1);
  const SquaresRange range = SquaresRange::of(inputs[0]->dtype());
  Call(gpu, {"row_norm", "normalize_rows", inputs[0]->dtype()})
      .dense(outputs)
      .dense(inputs)
      .integers({rows, n, instruction.centred ? 1 : 0})
      .numbers({instruction.eps, range.least, range.unit})
      .run(rows, Teams(rows, n, true));
}

void run(Gpu& gpu, const RowNormBackward& instruction, Operands inputs, Operands outputs) {
  const Array& grad = *inputs[0];
  const int64_t rows = grad.size(0);
  const int64_t n = grad.size(1);
  const Array standard = Array::like(grad);
  Call(gpu, {"row_norm", "differentiate_rows", grad.dtype()})
      .dense({outputs[0], &standard})
      .dense(inputs)
      .integers({rows, n, instruction.centred ? 1 : 0})
      .run(rows, Teams(rows, n, true));
  const Array dweight = outputs[1]->expand_dims(0);
  const Array dbias = outputs[2]->expand_dims(0);
  run(gpu, Reduce{Reducer::dot, grad.shape(), {0, 1}}, {&grad, &standard}, {&dweight});
  run(gpu, Reduce{Reducer::sum, grad.shape(), {0, 1}}, {&grad}, {&dbias});
}

}  // namespace spool::detail::kernels::gpu
