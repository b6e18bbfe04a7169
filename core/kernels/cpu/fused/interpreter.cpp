#include <spool/core/detail/offset_allocator.h>
#include <spool/core/kernels/cpu/elementwise/slab_kernels.h>
#include <spool/core/kernels/cpu/fused/interpreter.h>
#include <spool/core/kernels/cpu/loop/feed.h>
#include <spool/core/kernels/cpu/run.h>
#include <spool/core/parallel.h>

#include <cstring>

namespace spool::detail::kernels::cpu {
namespace {

constexpr int64_t block_elements = 2048;
constexpr int64_t blocks_in_task = chunk_elements / block_elements;

constexpr size_t at(Level level) { return static_cast<size_t>(level); }

// For each value, the last node that reads it. What all blocks share is needed to the end.
std::vector<size_t> last_readers(const Fused& fused) {
  std::vector<size_t> last(fused.inputs.size() + fused.nodes.size(), 0);
  for (size_t i = 0; i < fused.nodes.size(); ++i) {
    for (const uint32_t value : fused.nodes[i].arguments) {
      const bool shared =
          fused.extent_of(value).level == Level::one && fused.nodes[i].over.level != Level::one;
      last[value] = std::max(last[value], shared ? fused.nodes.size() : i);
    }
  }
  return last;
}

}  // namespace

Interpreter::Interpreter(const Fused& fused, Operands inputs, Operands outputs)
    : grid_(fused.grid), operands_(inputs.size() + outputs.size()) {
  cut_into_blocks();
  const auto in_operand = [&](size_t index, const Array& array, Extent extent) {
    const int64_t stride = extent.level == Level::one ? 0 : array.stride(0);
    operands_[index] = {extent.level, stride * size_of(array.dtype())};
    return Place{static_cast<uint32_t>(in_operands + index), 0, stride, extent, array.dtype()};
  };
  const auto bytes_of = [&](const Place& place) {
    return most_[at(place.extent.level)] * grid_.width(place.extent) * size_of(place.dtype);
  };

  std::vector<Place> places;
  places.reserve(inputs.size() + fused.nodes.size());
  each_block_.reserve(fused.nodes.size());
  for (size_t i = 0; i < inputs.size(); ++i)
    places.push_back(in_operand(i, *inputs[i], fused.inputs[i]));

  std::vector<size_t> last = last_readers(fused);
  OffsetAllocator shared;
  OffsetAllocator scratch;
  for (size_t i = 0; i < fused.nodes.size(); ++i) {
    const Fused::Node& node = fused.nodes[i];
    const auto release_arguments = [&](const auto& wanted) {
      for (const uint32_t value : node.arguments) {
        const Place& place = places[value];
        if (place.base >= in_operands || last[value] != i || !wanted(place)) continue;
        last[value] = SIZE_MAX;
        (place.base == in_shared ? shared : scratch).give_back(place.offset, bytes_of(place));
      }
    };
    // A map may overwrite an argument that lies as its result does.
    release_arguments([&](const Place& place) {
      return std::holds_alternative<Map>(node.work) && place.extent == node.extent &&
             place.dtype == node.dtype;
    });
    const bool is_shared = node.extent.level == Level::one;
    Place result{is_shared ? in_shared : in_scratch, 0, is_shared ? 0 : grid_.width(node.extent),
                 node.extent, node.dtype};
    if (node.output >= 0) {
      result = in_operand(inputs.size() + node.output, *outputs[node.output], node.extent);
    } else {
      result.offset = (is_shared ? shared : scratch).take(bytes_of(result));
    }
    release_arguments([](const Place& /*place*/) { return true; });

    SmallVector<Place, 4> used = {result};
    for (const uint32_t value : node.arguments) used.push_back(places[value]);
    add_node(node, {used.data(), used.size()});
    places.push_back(result);
  }
  shared_bytes_ = shared.bytes();
  scratch_bytes_ = scratch.bytes();
}

void Interpreter::cut_into_blocks() {
  const int64_t wanted = aligned_count(std::max<int64_t>(block_elements / grid_.columns, 1));
  if (grid_.offsets.empty()) {
    most_[at(Level::rows)] = std::min(wanted, grid_.rows);
    blocks_ = divide_up(grid_.rows, wanted);
    return;
  }
  const int64_t segments = grid_.count(Level::segments);
  first_segments_.push_back(0);
  for (int64_t first = 0, end = 1; end <= segments; ++end) {
    const auto size_up_to = [&](int64_t last) {
      return std::max(grid_.offsets[last] - grid_.offsets[first], last - first);
    };
    if (end < segments && size_up_to(end + 1) <= wanted) continue;
    most_[at(Level::segments)] = std::max(most_[at(Level::segments)], end - first);
    most_[at(Level::rows)] = std::max(most_[at(Level::rows)], size_up_to(end));
    first_segments_.push_back(first = end);
  }
  blocks_ = std::ssize(first_segments_) - 1;
}

Interpreter::Counts Interpreter::start_of(int64_t block) const {
  if (grid_.offsets.empty()) return {0, 0, std::min(block * most_[at(Level::rows)], grid_.rows)};
  return {0, first_segments_[block], grid_.offsets[first_segments_[block]]};
}

Interpreter::Call Interpreter::make_call(SlabKernel kernel, bool takes_vectors, Extent over,
                                         std::span<const Place> places) const {
  Call call{.kernel = kernel,
            .columns = grid_.width(over),
            .level = over.level,
            .walk = Call::Walk::line,
            .by_segment = false,
            .width = static_cast<uint8_t>(size_of(places[0].dtype)),
            .count = static_cast<uint8_t>(places.size()),
            .lanes = {}};
  for (size_t i = 0; i < places.size(); ++i) {
    const auto& [base, offset, row_stride, extent, dtype] = places[i];
    const int64_t down = extent.level == over.level ? row_stride : 0;
    const int64_t along = over.wide ? (extent.wide ? 1 : 0) : (down != 0 ? 1 : 0);
    call.lanes.at(i) = {base, extent.level, offset, row_stride * size_of(dtype), down, along};
    call.by_segment |= extent.level == Level::segments && over.level == Level::rows;
    if (over.level != Level::one && down != along * call.columns) call.walk = Call::Walk::rows;
  }
  if (call.walk == Call::Walk::rows && takes_vectors && is_narrow(call.columns))
    call.walk = Call::Walk::narrow_rows;
  return call;
}

void Interpreter::add_node(const Fused::Node& node, std::span<const Place> places) {
  std::vector<Call>& calls = node.over.level == Level::one ? once_ : each_block_;
  const DType from = places[1].dtype;
  if (const auto* reducer = std::get_if<Reducer>(&node.work)) {
    const int64_t offset = std::ssize(constants_) * 8;
    dispatch_floating(from, [&]<class T>() {
      const T start = identity<T>(*reducer);
      std::memcpy(constants_.emplace_back().data(), &start, sizeof(T));
    });
    const std::array start = {places[0], Place{in_constants, offset, 0, {}, from}};
    (node.sums_up_rows() ? each_task_ : calls)
        .push_back(make_call(copy_kernel(from, from), false, node.extent, start));
    calls.push_back(make_call(vectors().reduce_kernel(*reducer, from), true, node.over, places));
    if (node.sums_up_rows()) totals_.push_back({static_cast<size_t>(node.output), *reducer});
  } else if (const auto* map = std::get_if<Map>(&node.work)) {
    const bool in_vectors = is_floating(node.dtype) && is_in_table(map->formula);
    const SlabKernel kernel =
        in_vectors ? vectors().map_kernel(map->formula, from) : plain_kernel(map->formula, from);
    calls.push_back(make_call(kernel, in_vectors, node.over, places));
  } else {
    calls.push_back(make_call(copy_kernel(node.dtype, from), false, node.over, places));
  }
}

void Interpreter::run(Operands inputs, Operands outputs) const {
  const Ref<Storage> shared = shared_bytes_ > 0 ? Storage::make(shared_bytes_) : Ref<Storage>();
  Bases starts = {
      reinterpret_cast<std::byte*>(const_cast<std::array<std::byte, 8>*>(constants_.data())),
      shared ? shared->data() : nullptr, nullptr};
  for (const Array* input : inputs) starts.push_back(input->bytes());
  for (const Array* output : outputs) starts.push_back(output->bytes());
  run_calls(once_, starts, {}, {1, 0, 0});
  if (each_block_.empty()) return;
  const int64_t tasks = divide_up(blocks_, blocks_in_task);
  if (tasks == 1) return run_task(0, starts);

  SmallVector<Array, 4> parts;
  for (const Total& total : totals_)
    parts.emplace_back(Shape{tasks, outputs[total.output]->numel()},
                       outputs[total.output]->dtype());
  share_out(tasks, chunk_elements * std::ssize(each_block_) / 2, [&](int64_t begin, int64_t end) {
    Bases own = starts;
    for (int64_t task = begin; task < end; ++task) {
      for (size_t i = 0; i < totals_.size(); ++i)
        own[in_operands + inputs.size() + totals_[i].output] = parts[i].select(0, task).bytes();
      run_task(task, own);
    }
  });
  for (size_t i = 0; i < totals_.size(); ++i) {
    const Reducer reducer = sums_products(totals_[i].reducer) ? Reducer::sum : totals_[i].reducer;
    cpu::run(Reduce{reducer, parts[i].shape(), {0, 1}}, {&parts[i]}, {outputs[totals_[i].output]});
  }
}

void Interpreter::run_task(int64_t task, const Bases& starts) const {
  const Ref<Storage> scratch = scratch_bytes_ > 0 ? Storage::make(scratch_bytes_) : Ref<Storage>();
  Bases bases = starts;
  if (scratch) bases[in_scratch] = scratch->data();
  run_calls(each_task_, bases, {}, {1, 0, 0});
  const int64_t end = std::min(blocks_, (task + 1) * blocks_in_task);
  for (int64_t block = task * blocks_in_task; block < end; ++block) {
    const Counts first = start_of(block);
    const Counts next = start_of(block + 1);
    for (size_t i = 0; block > 0 && i < operands_.size(); ++i) {
      bases[in_operands + i] =
          starts[in_operands + i] + first[at(operands_[i].level)] * operands_[i].row_bytes;
    }
    run_calls(each_block_, bases, first, {1, next[1] - first[1], next[2] - first[2]});
  }
}

void Interpreter::run_calls(const std::vector<Call>& calls, const Bases& bases, const Counts& first,
                            const Counts& counts) const {
  Slab slab;
  for (const Call& call : calls) {
    const auto run_on = [&](int64_t rows) {
      if (rows == 0) return;
      const bool is_line = call.walk == Call::Walk::line;
      slab.rows = is_line ? 1 : rows;
      slab.columns = is_line ? rows * call.columns : call.columns;
      if (call.walk != Call::Walk::narrow_rows) return call.kernel(slab);
      feed(Loop(slab, call.count, call.width), call.kernel);
    };
    for (size_t i = 0; i < call.count; ++i) {
      const Call::Lane& lane = call.lanes[i];
      slab.planes[i] = {bases[lane.base] + lane.offset, lane.row_stride, lane.column_stride};
    }
    if (!call.by_segment) {
      run_on(counts[at(call.level)]);
      continue;
    }
    const int64_t* offset = &grid_.offsets[first[at(Level::segments)]];
    for (int64_t left = counts[at(Level::segments)]; true; ++offset) {
      const Counts taken = {0, 1, offset[1] - offset[0]};
      run_on(taken[at(Level::rows)]);
      if (--left == 0) break;
      for (size_t i = 0; i < call.count; ++i)
        slab.planes[i].data += taken[at(call.lanes[i].level)] * call.lanes[i].row_bytes;
    }
  }
}

void run(const Fused& instruction, Operands inputs, Operands outputs) {
  Interpreter(instruction, inputs, outputs).run(inputs, outputs);
}

}  // namespace spool::detail::kernels::cpu
