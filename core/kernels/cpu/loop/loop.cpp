#include <spool/core/kernels/cpu/loop/loop.h>
#include <spool/core/parallel.h>

#include <algorithm>

namespace spool::detail::kernels::cpu {

Loop::Loop(const Shape& shape, const AxisOrder& order, const Array& out, Operands inputs)
    : count(inputs.size() + 1) {
  std::array<const Array*, max_operands> operands{&out};
  for (size_t i = 0; i < count; ++i) {
    if (i > 0) operands[i] = inputs[i - 1];
    data[i] = operands[i]->bytes();
    widths[i] = size_of(operands[i]->dtype());
  }

  // As merge_axes() would, but in place, since this is a tenth of a small op. The first is spare.
  axes.emplace_back();
  for (const int of_shape : order) {
    const int64_t size = shape.begin()[of_shape];
    if (size == 1) continue;
    Axis& inner = axes.emplace_back();
    Axis& outer = axes[axes.size() - 2];
    inner.size = size;
    bool continues = axes.size() > 2;
    for (size_t i = 0; i < count; ++i) {
      const int axis = of_shape - (shape.rank() - operands[i]->rank());
      if (axis >= 0 && operands[i]->size(axis) != 1) inner.strides[i] = operands[i]->stride(axis);
      continues &= outer.strides[i] == inner.strides[i] * size;
    }
    if (!continues) continue;
    outer.size *= size;
    for (size_t i = 0; i < count; ++i) outer.strides[i] = inner.strides[i];
    axes.pop_back();
  }
  if (axes.size() == 1) axes.emplace_back().strides[0] = 1;
  if (axes.size() == 2) return;
  for (size_t depth = 1; depth < axes.size(); ++depth) {
    axes[depth - 1].size = axes[depth].size;
    for (size_t i = 0; i < count; ++i) axes[depth - 1].strides[i] = axes[depth].strides[i];
  }
  axes.pop_back();
}

Loop::Loop(const Slab& slab, size_t operands, int64_t width) : count(operands) {
  axes.emplace_back().size = slab.rows;
  axes.emplace_back().size = slab.columns;
  for (size_t i = 0; i < count; ++i) {
    data[i] = slab.planes[i].data;
    widths[i] = width;
    axes[0].strides[i] = slab.planes[i].row_stride;
    axes[1].strides[i] = slab.planes[i].column_stride;
  }
}

int64_t Loop::parts(const Extents& box, size_t operand) const {
  int64_t result = 1;
  for (size_t depth = 0; depth < axes.size(); ++depth) {
    if (axes[depth].strides[operand] == 0) result *= divide_up(axes[depth].size, box[depth]);
  }
  return result;
}

void Loop::for_each_box(const Extents& box, FunctionRef<void(const Loop&)> visit) const {
  Extents cuts;
  int64_t boxes = 1;
  int64_t volume = 1;
  for (size_t depth = 0; depth < axes.size(); ++depth) {
    cuts.push_back(divide_up(axes[depth].size, box[depth]));
    boxes *= cuts.back();
    volume *= axes[depth].size;
  }

  const auto visit_box = [&](int64_t index) {
    Loop piece = *this;
    std::array<int64_t, max_operands> next_part = part_strides;
    for (size_t depth = axes.size(); depth-- > 0;) {
      if (cuts[depth] == 1) continue;
      Axis& axis = piece.axes[depth];
      const int64_t cut = index % cuts[depth];
      index /= cuts[depth];
      for (size_t i = 0; i < count; ++i) {
        const bool meets = axis.strides[i] == 0;
        piece.data[i] += cut * (meets ? next_part[i] : box[depth] * axis.strides[i]) * widths[i];
        if (meets) next_part[i] *= cuts[depth];
      }
      axis.size = std::min(box[depth], axis.size - cut * box[depth]);
    }
    visit(piece);
  };
  share_out(boxes, volume / boxes, [&](int64_t begin, int64_t end) {
    for (int64_t index = begin; index < end; ++index) visit_box(index);
  });
}

void Loop::for_each_chunk(FunctionRef<void(const Loop&)> visit) const {
  Extents box(axes.size());
  int64_t room = chunk_elements;
  bool whole = true;
  for (size_t depth = axes.size(); depth-- > 0;) {
    box[depth] = axes[depth].size <= room ? axes[depth].size : aligned_count(room);
    room /= box[depth];
    whole &= box[depth] == axes[depth].size;
  }
  if (whole) return visit(*this);
  for_each_box(box, visit);
}

void for_each_element(const Array& out, Operands inputs, FunctionRef<void(const Slab&)> kernel) {
  if (out.numel() == 0) return;
  Loop(out, inputs).for_each_chunk([&](const Loop& chunk) { chunk.for_each_slab(kernel); });
}

}  // namespace spool::detail::kernels::cpu
