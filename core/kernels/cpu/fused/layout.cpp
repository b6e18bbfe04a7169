// Where an Interpreter keeps a block's values, and by which calls of kernels it makes them.
#include <spool/core/detail/offset_allocator.h>
#include <spool/core/kernels/cpu/elementwise/slab_kernels.h>
#include <spool/core/kernels/cpu/fused/interpreter.h>
#include <spool/core/kernels/cpu/fused/machine_code.h>
#include <spool/core/kernels/cpu/run.h>

namespace spool::detail::kernels::cpu {

bool may_share_kernel(const Grid& grid, const Fused::Node& node, DType from) {
  const auto* map = std::get_if<Map>(&node.work);
  return !node.reduces() && is_floating(from) && node.dtype == from &&
         (!map || is_arithmetic(map->formula)) && node.over.level != Level::one &&
         grid.numel(grid.whole()) >= 256 && (!node.over.wide || grid.columns >= 8);
}

class Interpreter::Layout {
 public:
  Layout(Interpreter& own, const Fused& fused, Operands inputs, Operands outputs)
      : own_(own),
        fused_(fused),
        inputs_(inputs),
        outputs_(outputs),
        last_(inputs.size() + fused.nodes.size()) {
    places_.reserve(last_.size());
    for (size_t i = 0; i < inputs.size(); ++i)
      places_.push_back(in_operand(i, *inputs[i], fused.inputs[i]));
    // What all blocks share is needed to the end.
    for (size_t i = 0; i < fused.nodes.size(); ++i) {
      for (const uint32_t value : fused.nodes[i].arguments) {
        const bool is_shared =
            fused.extent_of(value).level == Level::one && fused.nodes[i].over.level != Level::one;
        last_[value] = std::max(last_[value], is_shared ? fused.nodes.size() : i);
      }
    }
  }

  void add_all() {
    const std::vector<Fused::Node>& nodes = fused_.nodes;
    for (size_t first = 0, end = 0; first < nodes.size(); first = end) {
      const auto joins = [&](const Fused::Node& node) {
        return may_share_kernel(fused_.grid, node, fused_.dtype_of(node.arguments[0], inputs_)) &&
               node.over == nodes[first].over && node.dtype == nodes[first].dtype;
      };
      while (end < nodes.size() && end - first < most_in_a_kernel && joins(nodes[end])) ++end;
      while (end > first + 1 && !add_together(first, end))
        end -= divide_up(static_cast<int64_t>(end - first), 4);
      if (end <= first + 1) add_alone(first), end = first + 1;
    }
    own_.shared_bytes_ = shared_.bytes();
    own_.scratch_bytes_ = scratch_.bytes();
  }

 private:
  static constexpr size_t most_in_a_kernel = 32;

  Place in_operand(size_t index, const Array& array, Extent extent) {
    const int64_t stride = extent.level == Level::one ? 0 : array.stride(0);
    own_.operands_[index] = {extent.level, stride * size_of(array.dtype())};
    return {static_cast<uint32_t>(in_operands + index), 0, stride, extent, array.dtype()};
  }

  // With a gap, since values that lie a power of two apart crowd each other out of the cache.
  int64_t bytes_of(const Place& place) const {
    return own_.most_[at(place.extent.level)] * fused_.grid.width(place.extent) *
               size_of(place.dtype) +
           192;
  }

  Place place_result(const Fused::Node& node) {
    if (node.output >= 0)
      return in_operand(fused_.inputs.size() + node.output, *outputs_[node.output], node.extent);
    const bool is_shared = node.extent.level == Level::one;
    Place place{is_shared ? in_shared : in_scratch, 0,
                is_shared ? 0 : fused_.grid.width(node.extent), node.extent, node.dtype};
    place.offset = (is_shared ? shared_ : scratch_).take(bytes_of(place));
    return place;
  }

  // Gives a value's place back, if no node from `end` on reads it.
  void release(uint32_t value, size_t end) {
    const Place& place = places_[value];
    if (place.base >= in_operands || last_[value] >= end) return;
    last_[value] = SIZE_MAX;
    (place.base == in_shared ? shared_ : scratch_).give_back(place.offset, bytes_of(place));
  }

  Call make_call(SlabKernel kernel, bool takes_vectors, Extent over,
                 std::span<const Place> places) const {
    Call call{.kernel = kernel,
              .columns = fused_.grid.width(over),
              .level = over.level,
              .walk = Call::Walk::line,
              .width = static_cast<uint8_t>(size_of(places[0].dtype))};
    for (const auto& [base, offset, row_stride, extent, dtype] : places) {
      const int64_t down = extent.level == over.level ? row_stride : 0;
      const int64_t along = over.wide ? (extent.wide ? 1 : 0) : (down != 0 ? 1 : 0);
      call.lanes.push_back({base, extent.level, offset, row_stride * size_of(dtype), down, along});
      call.by_segment |= extent.level == Level::segments && over.level == Level::rows;
      if (over.level != Level::one && down != along * call.columns) call.walk = Call::Walk::rows;
    }
    if (call.walk == Call::Walk::rows && takes_vectors && is_narrow(call.columns))
      call.walk = Call::Walk::narrow_rows;
    return call;
  }

  void add_alone(size_t index) {
    const Fused::Node& node = fused_.nodes[index];
    const auto* map = std::get_if<Map>(&node.work);
    // A map may overwrite an argument that lies as its result does.
    for (const uint32_t value : node.arguments) {
      if (map && places_[value].extent == node.extent && places_[value].dtype == node.dtype)
        release(value, index + 1);
    }
    SmallVector<Place, 4> used = {place_result(node)};
    for (const uint32_t value : node.arguments)
      used.push_back(places_[value]), release(value, index + 1);
    places_.push_back(used[0]);

    std::vector<Call>& calls = node.over.level == Level::one ? own_.once_ : own_.each_block_;
    const DType from = used[1].dtype;
    if (const auto* reducer = std::get_if<Reducer>(&node.work)) {
      const int64_t offset =
          identity_in_memory(*reducer, from) - identity_in_memory(Reducer::sum, DType::f32);
      const std::array start = {used[0], Place{in_constants, offset, 0, {}, from}};
      (node.sums_up_rows() ? own_.each_task_ : calls)
          .push_back(make_call(copy_kernel(from, from), false, node.extent, start));
      calls.push_back(make_call(vectors().reduce_kernel(*reducer, from), true, node.over, used));
      if (node.sums_up_rows()) own_.totals_.push_back({static_cast<size_t>(node.output), *reducer});
    } else if (map) {
      const bool in_vectors = is_floating(node.dtype) && is_in_table(map->formula);
      const SlabKernel kernel =
          in_vectors ? vectors().map_kernel(map->formula, from) : plain_kernel(map->formula, from);
      calls.push_back(make_call(kernel, in_vectors, node.over, used));
    } else {
      calls.push_back(make_call(copy_kernel(node.dtype, from), false, node.over, used));
    }
  }

  // The nodes from `first` up to `end`, as one kernel of machine code. False if there is none.
  bool add_together(size_t first, size_t end) {
    using Lie = Arithmetic::Lie;
    const std::span nodes(&fused_.nodes[first], end - first);
    // Where every value goes out to memory, one stream at a time is quicker.
    const auto goes_out = [](const Fused::Node& node) { return node.output >= 0; };
    if (own_.blocks_ > 4 && std::ranges::all_of(nodes, goes_out)) return false;
    const size_t made = places_.size();  // the first node's value
    const Extent over = nodes[0].over;
    Arithmetic arithmetic{nodes[0].dtype};
    const auto dense = [&](bool is_operand) {
      return is_operand && own_.blocks_ > 4 ? Lie::streaming : Lie::dense;
    };
    SmallVector<uint32_t, 16> read;
    SmallVector<Place, 16> used;
    for (const Fused::Node& node : nodes) {
      for (const uint32_t value : node.arguments) {
        if (value >= made || std::ranges::count(read, value) > 0) continue;
        read.push_back(value);
        const Place& place = used.emplace_back(places_[value]);
        const bool is_constant =
            make_call(nullptr, false, over, {&place, 1}).lanes[0].column_stride == 0;
        arithmetic.planes.push_back(
            is_constant ? Lie::constant : dense(place.base >= in_operands && place.extent == over));
      }
    }
    arithmetic.inputs = read.size();
    for (const Fused::Node& node : nodes) {
      const bool is_stored = node.output >= 0 || last_[made + arithmetic.steps.size()] >= end;
      Arithmetic::Step step{{}, {}, is_stored};
      if (const auto* map = std::get_if<Map>(&node.work)) step.formula = map->formula;
      for (const uint32_t value : node.arguments)
        step.arguments.push_back(value >= made ? read.size() + value - made
                                               : std::ranges::find(read, value) - read.begin());
      arithmetic.steps.push_back(std::move(step));
      if (is_stored) arithmetic.planes.push_back(dense(node.output >= 0));
    }
    const SlabKernel kernel =
        arithmetic.planes.size() <= most_planes ? machine_code_for(arithmetic) : nullptr;
    if (!kernel) return false;

    for (size_t i = 0; i < nodes.size(); ++i)
      places_.push_back(arithmetic.steps[i].is_stored ? used.emplace_back(place_result(nodes[i]))
                                                      : Place());
    for (const uint32_t value : read) release(value, end);
    own_.each_block_.emplace_back(make_call(kernel, false, over, used)).is_machine_code = true;
    return true;
  }

  Interpreter& own_;
  const Fused& fused_;
  Operands inputs_, outputs_;
  std::vector<size_t> last_;  // for each value, the last node that reads it
  std::vector<Place> places_;
  OffsetAllocator shared_, scratch_;
};

Interpreter::Interpreter(const Fused& fused, Operands inputs, Operands outputs)
    : grid_(fused.grid), operands_(inputs.size() + outputs.size()) {
  cut_into_blocks();
  Layout(*this, fused, inputs, outputs).add_all();
}

}  // namespace spool::detail::kernels::cpu
