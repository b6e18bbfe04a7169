#include <spool/core/kernels/primitives/copy.h>
#include <spool/core/parallel.h>
#include <spool/onnx/detail/export/examples.h>
#include <spool/ops/expand.h>

#include <fmt/ranges.h>

#include <numeric>

namespace spool::detail::exporting {
namespace {

int64_t longest_in(const Lod& lod) {
  const std::vector<int64_t> lengths = lod.lengths().back();
  return lengths.empty() ? 0 : std::ranges::max(lengths);
}

// With `count` outermost sequences, which repeat those that it has.
void repeat_sequences(Lod::Levels& lengths, int64_t count) {
  for (std::vector<int64_t>& level : lengths) {
    const size_t period = level.size();
    level.resize(count);
    for (size_t i = period; i < level.size(); ++i) level[i] = level[i - period];
    count = std::reduce(level.begin(), level.end());
  }
}

// Makes each sequence that has rows longer or shorter, and not all by the same amount.
void stretch(std::vector<int64_t>& lengths, int64_t growth) {
  for (int64_t i = 0; int64_t& length : lengths) {
    if (length > 0) length = std::max<int64_t>(length + growth - i % 3, 1);
    ++i;
  }
}

// x round and round, so that ids and masks stay valid at any size.
Tensor repeated(const Tensor& x, const Shape& shape, Lod lod) {
  Shape copies;
  for (int axis = 0; axis < x.rank(); ++axis)
    copies.push_back(shape[axis] <= x.size(axis) ? 1 : divide_up(shape[axis], x.size(axis)));
  Array all = tile(Tensor(x.array()), copies).array();
  for (int axis = 0; axis < x.rank(); ++axis) all = all.slice(axis, 0, shape[axis]);
  return Tensor(shape == x.shape() ? kernels::clone(all) : kernels::pack(all), std::move(lod));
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
  Inputs all;
  for (const Tensor& x : given_) {
    Shape shape = x.shape();
    Lod::Levels levels = x.lod().lengths();
    for (const auto& [input, axis, free] : uses_) {
      const int64_t size = sizes[free], example = axes_[free].example;
      if (input != all.size() || size == example) continue;
      if (axis == lengths) {
        stretch(levels.back(), size - example);
      } else if (axis == 0 && !levels.empty()) {
        repeat_sequences(levels, size);
      } else {
        shape[axis] = size;
      }
    }
    if (!levels.empty()) shape[0] = std::reduce(levels.back().begin(), levels.back().end());
    all.push_back(
        repeated(x, shape, levels.empty() ? Lod() : Lod::from_lengths(std::move(levels))));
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
