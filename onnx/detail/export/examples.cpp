#include <spool/onnx/detail/export/examples.h>
#include <spool/ops/sequence_expand.h>
#include <spool/ops/sequences/sequence_edit.h>
#include <spool/ops/shapes/copies.h>
#include <spool/ops/shapes/factories.h>
#include <spool/ops/shapes/indexing.h>

#include <fmt/ranges.h>

namespace spool::detail::exporting {
namespace {

Tensor list_beside(const Tensor& x, const std::vector<int64_t>& list) {
  return to(from_vector(list), x.device());
}

// 0, 1, ... round and round, so that ids and masks stay valid at any size.
void append_cycle(std::vector<int64_t>& list, int64_t count, int64_t first, int64_t period) {
  for (int64_t i = 0; i < count; ++i) list.push_back(first + i % period);
}

int64_t longest_in(const Lod& lod) {
  const std::vector<int64_t> lengths = lod.lengths().back();
  return lengths.empty() ? 0 : std::ranges::max(lengths);
}

// Makes each sequence that has rows longer or shorter, and not all by the same amount.
Tensor stretched(const Tensor& x, int64_t growth) {
  Lod::Levels lengths = x.lod().lengths();
  std::vector<int64_t> rows;
  for (int64_t i = 0; int64_t& length : lengths.back()) {
    const int64_t changed = length == 0 ? 0 : std::max<int64_t>(length + growth - i % 3, 1);
    append_cycle(rows, changed, x.lod().level(-1)[i++], std::exchange(length, changed));
  }
  return with_lod(index_select(x, 0, list_beside(x, rows)), Lod::from_lengths(std::move(lengths)));
}

}  // namespace

Examples::Examples(const Inputs& given, const AxisNames& names) : given_(given) {
  for (size_t i = 0; i < given.size(); ++i) {
    const Tensor& x = given[i];
    for (int axis = 0; axis < x.rank(); ++axis) {
      const int64_t size = axis == 0 && !x.lod().empty() ? x.lod().sequences(0) : x.size(axis);
      if (!names[i][axis].empty()) uses_.push_back({i, axis, find_axis(names[i][axis], size)});
    }
    if (x.lod().empty()) continue;
    const auto name = fmt::format("the longest sequence of input {}", first_with_lod_of(given, i));
    uses_.push_back({i, lengths, find_axis(name, longest_in(x.lod()))});
  }
}

Inputs Examples::at(const std::vector<int64_t>& sizes) const {
  Inputs all = given_;
  for (const auto& [input, axis, free] : uses_) {
    Tensor& x = all[input];
    const int64_t example = axes_[free].example;
    if (sizes[free] == example) continue;
    std::vector<int64_t> picks;
    append_cycle(picks, sizes[free], 0, example);
    if (axis == lengths) {
      x = stretched(x, sizes[free] - example);
    } else if (axis == 0 && !x.lod().empty()) {
      x = select_sequences(x, list_beside(x, picks));
    } else {
      x = index_select(x, axis, list_beside(x, picks));
    }
  }
  return all;
}

std::string Examples::describe(const std::vector<int64_t>& sizes) const {
  std::vector<std::string> parts;
  parts.reserve(axes_.size());
  for (size_t i = 0; i < axes_.size(); ++i)
    parts.push_back(fmt::format("{} = {}", axes_[i].name, sizes[i]));
  return parts.empty() ? "the examples' sizes" : fmt::to_string(fmt::join(parts, ", "));
}

size_t Examples::find_axis(const std::string& name, int64_t size) {
  if (size == 0) throw ShapeError("onnx::save: {} is 0 in the examples, which shows nothing", name);
  const size_t index = std::ranges::find(axes_, name, &FreeAxis::name) - axes_.begin();
  if (index == axes_.size()) axes_.push_back({name, size});
  if (axes_[index].example != size) {
    throw ShapeError("onnx::save: the free axis {:?} has the sizes {} and {} in the examples", name,
                     axes_[index].example, size);
  }
  return index;
}

size_t first_with_lod_of(const Inputs& examples, size_t index) {
  size_t first = 0;
  while (examples[first].lod() != examples[index].lod()) ++first;
  return first;
}

}  // namespace spool::detail::exporting
