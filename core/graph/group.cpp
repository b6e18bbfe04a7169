#include <spool/core/graph/group.h>
#include <spool/core/kernels/cpu/fused/interpreter.h>

#include <algorithm>

namespace spool::detail::graph {

using kernels::Formula;
using kernels::Fused;
using kernels::Level;
using kernels::Reducer;

bool Group::Window::operator==(const Window& other) const {
  return &array->storage() == &other.array->storage() && array->offset() == other.array->offset() &&
         array->dtype() == other.array->dtype() && row_stride == other.row_stride &&
         extent == other.extent;
}

bool Group::join(const Step& step, const Form& form) {
  if (step.outputs[0].device() != device_ || !suits_device(form)) return false;
  for (const Fit& fit : fits_for(form)) {
    if (!allows(form, fit)) continue;
    if (grid_.offsets.empty() && !fit.grid.offsets.empty()) lists_ = step.lists;
    add(form, fit);
    return true;
  }
  return false;
}

bool Group::suits_device(const Form& form) const {
  if (device_.is_cpu()) return true;
  const bool reduces = std::holds_alternative<Reducer>(form.work);
  if (values_.size() + 4 > kernels::most_values_on_gpu ||
      (reduces && (form.output.by_segment || form.output.row_stride == 0)))
    return false;
  const DType from = form.inputs[0].array->dtype();
  const DType to = form.output.array->dtype();
  const DType dtype = floating_.value_or(is_floating(from) ? from : to);
  const bool copies = std::holds_alternative<kernels::Copy>(form.work);
  return is_floating(dtype) && (from == dtype || (copies && from == DType::boolean)) &&
         (to == dtype || to == DType::boolean);
}

SmallVector<Group::Fit, 8> Group::fits_for(const Form& form) const {
  constexpr std::array<Extent, 6> extents = {{{Level::one, false},
                                              {Level::rows, true},
                                              {Level::rows, false},
                                              {Level::one, true},
                                              {Level::segments, true},
                                              {Level::segments, false}}};
  const auto has = [](const Grid& grid, Extent extent, int64_t numel) {
    return (!extent.wide || grid.columns > 1) && (numel > 1 || extent == Extent()) &&
           (extent.level != Level::segments || !grid.offsets.empty()) &&
           grid.numel(extent) == numel;
  };
  const Grid& own = form.grid;
  const bool own_is_flat = own.columns == 1 && own.offsets.empty();
  const bool is_flat = grid_.columns == 1 && grid_.offsets.empty();
  const Extent unchanged = {Level::rows, false};
  SmallVector<Fit, 8> fits;

  if (own_is_flat) {
    const Grid grid = is_flat && grid_.rows == 1 ? own : grid_;
    for (const Extent extent : extents) {
      if (has(grid, extent, own.rows)) fits.push_back({grid, unchanged, extent});
    }
  } else if (is_flat) {
    for (const Extent extent : extents) {
      if (has(own, extent, grid_.rows)) fits.push_back({own, extent, own.whole()});
    }
  } else if (own.columns == 1 || grid_.columns == 1 || own.columns == grid_.columns) {
    const Grid both = {grid_.rows, std::max(own.columns, grid_.columns),
                       grid_.offsets.empty() ? own.offsets : grid_.offsets};
    const bool same_segments = own.offsets.empty() || own.offsets.data() == both.offsets.data() ||
                               std::ranges::equal(own.offsets, both.offsets);
    if (own.rows == grid_.rows && same_segments) fits.push_back({both, unchanged, own.whole()});
    if (own.offsets.empty() && !grid_.offsets.empty() && own.rows == grid_.count(Level::segments))
      fits.push_back({both, unchanged, {Level::segments, true}});
  }
  return fits;
}

// A flat group's values have one element, or else all of its rows.
Group::Window Group::under(const Fit& fit, Window window) const {
  if (window.extent.level == Level::one || fit.flat == Extent{Level::rows, false}) return window;
  return {window.array, fit.flat.level == Level::one ? 0 : fit.grid.width(fit.flat), fit.flat};
}

Group::Window Group::window_of(const Form::Walk& walk, const Form& form, const Fit& fit) {
  if (form.grid.columns == 1 && form.grid.offsets.empty()) {
    if (walk.row_stride == 0) return {walk.array, 0, {}};
    return {walk.array, fit.over.level == Level::one ? 0 : fit.grid.width(fit.over), fit.over};
  }
  const Level level = walk.by_segment        ? Level::segments
                      : walk.row_stride == 0 ? Level::one
                                             : fit.over.level;
  return {walk.array, walk.row_stride, {level, walk.column_stride != 0}};
}

bool Group::allows(const Form& form, const Fit& fit) const {
  // On a GPU, a value for each segment can only be read.
  if (!device_.is_cpu() && (fit.over.level == Level::segments || fit.flat.level == Level::segments))
    return false;
  if (overwrites_ && fit.flat.level != Level::rows) return false;
  const Window output = window_of(form.output, form, fit);
  const size_t target = slot_of(*output.array).index;
  // Each block may overwrite what no other block reads.
  const bool may_overwrite = output.extent == fit.over && fit.over.level != Level::one;

  for (const Form::Walk& input : form.inputs) {
    const Window window = window_of(input, form, fit);
    const size_t region = slot_of(*input.array).index;
    if (region == target && !(may_overwrite && window == output)) return false;
    const auto found = touches_.find(region);
    if (found == touches_.end() || !found->second.written) continue;
    const Value& value = values_[found->second.value];
    if (under(fit, value.window) != window || value.node->sums_up_rows()) return false;
  }
  const auto found = touches_.find(target);
  return found == touches_.end() || (may_overwrite && !found->second.mixed &&
                                     under(fit, values_[found->second.value].window) == output);
}

void Group::add(const Form& form, const Fit& fit) {
  if (fit.flat != Extent{Level::rows, false}) {
    for (Value& value : values_) {
      value.window = under(fit, value.window);
      if (!value.node) continue;
      value.node->extent = value.window.extent;
      if (value.node->over.level != Level::one) value.node->over = fit.flat;
    }
  }
  grid_ = fit.grid;

  const Window output = window_of(form.output, form, fit);
  Fused::Node node{form.work, {}, fit.over, output.extent, output.array->dtype()};
  for (const Form::Walk& input : form.inputs) {
    const Window window = window_of(input, form, fit);
    const auto found = touches_.find(slot_of(*input.array).index);
    if (found != touches_.end() && values_[found->second.value].window == window) {
      node.arguments.push_back(found->second.value);
    } else {
      node.arguments.push_back(static_cast<uint32_t>(values_.size()));
      values_.push_back({window, std::nullopt});
      touch(node.arguments.back());
    }
  }
  values_.push_back({output, std::move(node)});
  touch(static_cast<uint32_t>(values_.size() - 1));
  ++steps_;
}

void Group::touch(uint32_t value) {
  const auto& [window, node] = values_[value];
  if (is_floating(window.array->dtype())) floating_ = window.array->dtype();
  const auto [entry, is_new] = touches_.try_emplace(slot_of(*window.array).index, Touch{value});
  Touch& touch = entry->second;
  touch.mixed |= values_[std::exchange(touch.value, value)].window != window;
  touch.written |= node.has_value();
  overwrites_ |= node && !is_new;
}

// Reads through copies, which are mostly broadcasts, and takes a product that only one sum reads
// into that sum. None of it changes a bit. It moves reads later, past what might overwrite them.
void Group::shorten() {
  if (overwrites_) return;
  std::vector<int> readers(values_.size());
  for (Value& value : values_) {
    if (!value.node) continue;
    for (uint32_t& argument : value.node->arguments) {
      const std::optional<Fused::Node>& maker = values_[argument].node;
      if (maker && std::holds_alternative<kernels::Copy>(maker->work) &&
          values_[maker->arguments[0]].window.array->dtype() == maker->dtype)
        argument = maker->arguments[0];
      ++readers[argument];
    }
  }
  const auto is_map = [](const Fused::Node& node, Formula formula) {
    const auto* map = std::get_if<kernels::Map>(&node.work);
    return map && map->formula == formula && is_floating(node.dtype);
  };
  for (Value& value : values_) {
    if (!value.node) continue;
    Fused::Node& node = *value.node;
    const auto product_at = [&](size_t place) -> const Fused::Node* {
      const std::optional<Fused::Node>& maker = values_[node.arguments[place]].node;
      const bool fits = maker &&
                        (is_map(*maker, Formula::multiply) || is_map(*maker, Formula::chain)) &&
                        maker->over == node.over;
      return fits && readers[node.arguments[place]] == 1 ? &*maker : nullptr;
    };
    if (const auto* reducer = std::get_if<Reducer>(&node.work);
        reducer && *reducer == Reducer::sum && product_at(0)) {
      node.work = is_map(*product_at(0), Formula::chain) ? Reducer::chain : Reducer::dot;
      node.arguments = product_at(0)->arguments;
    } else if (is_map(node, Formula::add) && (product_at(0) || product_at(1))) {
      const size_t place = product_at(1) ? 1 : 0;
      const bool chains = is_map(*product_at(place), Formula::chain);
      const auto& factors = product_at(place)->arguments;
      node.arguments = {node.arguments[1 - place], factors[0], factors[1]};
      node.work = kernels::Map{chains ? Formula::add_chain : Formula::add_product};
    }
  }
}

// On the CPU, other nodes give way to the arithmetic on the whole matrix, so that long runs of that
// can stay in registers. Those have the odd phases.
std::vector<uint32_t> Group::order_of_nodes(const std::vector<bool>& needed) const {
  std::vector<uint32_t> order, phases(values_.size());
  uint32_t current = 1;
  for (uint32_t i = 0; i < values_.size(); ++i) {
    if (!needed[i] || !values_[i].node) continue;
    order.push_back(i);
    const Fused::Node& node = *values_[i].node;
    uint32_t ready = 0;
    for (const uint32_t argument : node.arguments) ready = std::max(ready, phases[argument]);
    const bool is_arithmetic = node.over == grid_.whole() &&
                               kernels::cpu::may_share_kernel(
                                   grid_, node, values_[node.arguments[0]].window.array->dtype());
    phases[i] = is_arithmetic ? current = std::max(current, ready | 1)
                              : std::max(current - 1, ready + ready % 2);
  }
  if (device_.is_cpu() && !overwrites_)
    std::ranges::sort(order, {}, [&](uint32_t i) { return std::pair(phases[i], i); });
  return order;
}

Step Group::finish(FunctionRef<bool(const Slot&)> is_wanted) {
  shorten();
  std::vector<bool> stored(values_.size());
  for (const auto& [region, touch] : touches_)
    stored[touch.value] = touch.written && is_wanted(slot_of(*values_[touch.value].window.array));
  std::vector<bool> needed = stored;
  for (size_t i = values_.size(); i-- > 0;) {
    if (!needed[i] || !values_[i].node) continue;
    for (const uint32_t argument : values_[i].node->arguments) needed[argument] = true;
  }

  Step step{Fused{grid_, {}, {}}, {}, {}, lists_};
  auto& fused = std::get<Fused>(step.instruction);
  const auto matrix_of = [&](const Window& window) {
    return window.array->view(grid_.shape(window.extent), {window.row_stride, 1});
  };
  std::vector<uint32_t> numbers(values_.size());
  uint32_t count = 0;
  for (size_t i = 0; i < values_.size(); ++i) {
    if (!needed[i] || values_[i].node) continue;
    numbers[i] = count++;
    fused.inputs.push_back(values_[i].window.extent);
    step.inputs.push_back(matrix_of(values_[i].window));
  }
  for (const uint32_t i : order_of_nodes(needed)) {
    numbers[i] = count++;
    Fused::Node& node = fused.nodes.emplace_back(std::move(*values_[i].node));
    for (uint32_t& argument : node.arguments) argument = numbers[argument];
    if (!stored[i]) continue;
    node.output = static_cast<int>(step.outputs.size());
    step.outputs.push_back(matrix_of(values_[i].window));
  }
  return step;
}

}  // namespace spool::detail::graph
