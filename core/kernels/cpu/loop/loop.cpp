#include <spool/core/detail/merge_axes.h>
#include <spool/core/kernels/cpu/loop/loop.h>
#include <spool/core/parallel.h>

#include <algorithm>

namespace spool::detail::kernels::cpu {

Loop::Loop(const Shape& shape, const AxisOrder& order, const Array& out, Operands inputs)
    : count(inputs.size() + 1) {
  for (const int axis : order) axes.push_back({.size = shape[axis]});
  for (size_t i = 0; i < count; ++i) {
    const Array& operand = i == 0 ? out : *inputs[i - 1];
    data[i] = operand.bytes();
    widths[i] = size_of(operand.dtype());
    for (size_t depth = 0; depth < order.size(); ++depth) {
      const int axis = order[depth] - (shape.rank() - operand.rank());
      if (axis >= 0 && operand.size(axis) != 1) axes[depth].strides[i] = operand.stride(axis);
    }
  }

  merge_axes(axes, [](const Axis& outer, const Axis& inner) {
    for (size_t i = 0; i < max_operands; ++i) {
      if (outer.strides[i] != inner.strides[i] * inner.size) return false;
    }
    return true;
  });
  if (axes.empty()) axes.push_back({.strides = {1}});
  if (axes.size() == 1) axes.insert(0, {});
}

Loop::Loop(const Slab& slab, size_t operands, int64_t width)
    : axes{{slab.rows}, {slab.columns}}, count(operands) {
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
