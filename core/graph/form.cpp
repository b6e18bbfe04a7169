#include <spool/core/detail/merge_axes.h>
#include <spool/core/graph/form.h>
#include <spool/core/kernels/cpu/loop/slab.h>

#include <algorithm>

namespace spool::detail::graph {
namespace {

using kernels::Formula;
using kernels::Reducer;

// A longer row or segment overflows the cache, and its sum needs the blocks that Reduce cuts.
constexpr int64_t longest_row = 8192;
constexpr int64_t longest_segment = 2048;

struct MergedAxis {
  int64_t size = 1;
  std::array<int64_t, 5> strides{};
};

SmallVector<MergedAxis, 4> merged_axes(const Shape& shape, const AxisOrder& order, Operands outputs,
                                       Operands inputs) {
  SmallVector<MergedAxis, 4> axes;
  for (const int axis : order) {
    MergedAxis& added = axes.emplace_back(MergedAxis{shape[axis]});
    for (size_t i = 0; i < outputs.size() + inputs.size(); ++i) {
      const Array& operand = i < outputs.size() ? *outputs[i] : *inputs[i - outputs.size()];
      const int own = axis - (shape.rank() - operand.rank());
      if (own >= 0 && operand.size(own) != 1) added.strides.at(i) = operand.stride(own);
    }
  }
  merge_axes(axes, [](const MergedAxis& outer, const MergedAxis& inner) {
    return std::ranges::equal(outer.strides, inner.strides, {}, {},
                              [&](int64_t stride) { return stride * inner.size; });
  });
  return axes;
}

bool is_matrix(const SmallVector<MergedAxis, 4>& axes) {
  if (axes.empty()) return true;
  const auto has_no_gaps = [](int64_t stride) { return stride == 0 || stride == 1; };
  return std::ranges::all_of(axes.back().strides, has_no_gaps) &&
         (axes.size() == 1 || (axes.size() == 2 && axes.back().size <= longest_row));
}

std::optional<Form> walk_form(const Step& step, decltype(Form::work) work, const Shape& shape,
                              const AxisOrder& order) {
  SmallVector<const Array*, 3> inputs;
  for (const Array& input : step.inputs) inputs.push_back(&input);
  auto axes = merged_axes(shape, order, {step.outputs.data()}, {inputs.data(), inputs.size()});
  if (!is_matrix(axes)) return std::nullopt;
  axes.resize(2);
  const auto walk = [&](const Array& array, size_t i) {
    return Form::Walk{&array, axes[0].strides.at(i), axes[1].strides.at(i)};
  };
  Form form{work, {axes[0].size, axes[1].size}, walk(step.outputs[0], 0), {}};
  for (size_t i = 0; i < inputs.size(); ++i) form.inputs.push_back(walk(*inputs[i], i + 1));
  return form;
}

std::optional<Form> segment_form(const Step& step, decltype(Form::work) work,
                                 std::span<const int64_t> offsets) {
  const bool reduces = std::holds_alternative<Reducer>(work);
  const Array& rows = reduces ? step.inputs[0] : step.outputs[0];
  const int64_t columns = rows.numel() / rows.size(0);
  const auto too_long = [](int64_t begin, int64_t end) { return end - begin > longest_segment; };
  if (columns > longest_row || std::ranges::adjacent_find(offsets, too_long) != offsets.end())
    return std::nullopt;
  const int64_t along = columns > 1 ? 1 : 0;
  return Form{work,
              {rows.size(0), columns, offsets},
              {step.outputs.data(), columns, along, reduces},
              {{step.inputs.data(), columns, along, !reduces}}};
}

}  // namespace

std::optional<Form> form_of(const Step& step) {
  if (step.outputs.size() != 1 || is_16_bit(step.outputs[0].dtype())) return std::nullopt;
  const Array& out = step.outputs[0];
  for (const Array& input : step.inputs) {
    const bool reaches = input.device() == out.device() || kernels::is_host_number(input);
    if (input.numel() == 0 || !reaches || is_16_bit(input.dtype())) return std::nullopt;
  }
  const Instruction& instruction = step.instruction;
  if (const auto* copy = std::get_if<kernels::Copy>(&instruction))
    return walk_form(step, *copy, out.shape(), out.memory_order());
  if (const auto* map = std::get_if<kernels::Map>(&instruction))
    return walk_form(step, *map, out.shape(), out.memory_order());
  if (const auto* repeat = std::get_if<kernels::RepeatRows>(&instruction))
    return segment_form(step, kernels::Copy(), repeat->offsets);

  if (step.exact || !is_floating(out.dtype())) return std::nullopt;
  if (const auto* segments = std::get_if<kernels::SegmentReduce>(&instruction))
    return segment_form(step, segments->reducer, segments->offsets);
  const auto* reduce = std::get_if<kernels::Reduce>(&instruction);
  if (!reduce) return std::nullopt;
  decltype(Form::work) work = reduce->reducer;
  if (reduce->shape.numel() == out.numel()) {
    work = kernels::Copy();
    if (sums_products(reduce->reducer)) work = kernels::Map{product_in(reduce->reducer)};
  }
  return walk_form(step, work, reduce->shape, reduce->order);
}

bool splits_well(const kernels::ProductGradients& /*instruction*/, Operands inputs,
                 Operands outputs) {
  const auto is_sum = [&](const Array* gradient) { return gradient->numel() < inputs[0]->numel(); };
  if (std::ranges::all_of(outputs, is_sum)) return false;
  const auto axes = merged_axes(inputs[0]->shape(), inputs[0]->memory_order(), outputs, inputs);
  return is_matrix(axes) && (axes.size() < 2 || !kernels::cpu::is_narrow(axes.back().size));
}

}  // namespace spool::detail::graph
