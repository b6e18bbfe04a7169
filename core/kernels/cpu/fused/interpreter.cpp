#include <spool/core/kernels/cpu/elementwise/slab_kernels.h>
#include <spool/core/kernels/cpu/fused/interpreter.h>
#include <spool/core/kernels/cpu/loop/feed.h>
#include <spool/core/kernels/cpu/run.h>
#include <spool/core/parallel.h>

namespace spool::detail::kernels::cpu {
namespace {

constexpr int64_t block_elements = 2048;
constexpr int64_t most_bound_blocks = 4;
constexpr int64_t blocks_in_task = chunk_elements / block_elements;

}  // namespace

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

Interpreter::Bases Interpreter::bases_of(Operands inputs, Operands outputs,
                                         std::byte* shared) const {
  Bases bases = {identity_in_memory(Reducer::sum, DType::f32), shared, nullptr};
  for (const Array* input : inputs) bases.push_back(input->bytes());
  for (const Array* output : outputs) bases.push_back(output->bytes());
  return bases;
}

bool Interpreter::bind(Operands inputs, Operands outputs, Binder& binder) const {
  if (blocks_ > most_bound_blocks || !grid_.offsets.empty()) return false;
  const Bases starts = bases_of(inputs, outputs, binder.take(shared_bytes_));
  run_calls(once_, starts, {}, {1, 0, 0}, &binder);
  run_task(0, starts, &binder);
  return true;
}

void Interpreter::run(Operands inputs, Operands outputs) const {
  const Ref<Storage> shared = shared_bytes_ > 0 ? Storage::make(shared_bytes_) : Ref<Storage>();
  const Bases starts = bases_of(inputs, outputs, shared ? shared->data() : nullptr);
  run_calls(once_, starts, {}, {1, 0, 0}, nullptr);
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

void Interpreter::run_task(int64_t task, const Bases& starts, Binder* binder) const {
  const Ref<Storage> scratch = binder ? Ref<Storage>() : Storage::make(scratch_bytes_);
  Bases bases = starts;
  bases[in_scratch] = binder ? binder->take(scratch_bytes_) : scratch->data();
  run_calls(each_task_, bases, {}, {1, 0, 0}, binder);
  const int64_t end = std::min(blocks_, (task + 1) * blocks_in_task);
  for (int64_t block = task * blocks_in_task; block < end; ++block) {
    const Counts first = start_of(block);
    const Counts next = start_of(block + 1);
    for (size_t i = 0; block > 0 && i < operands_.size(); ++i) {
      bases[in_operands + i] =
          starts[in_operands + i] + first[at(operands_[i].level)] * operands_[i].row_bytes;
    }
    run_calls(each_block_, bases, first, {1, next[1] - first[1], next[2] - first[2]}, binder);
  }
}

void Interpreter::run_calls(const std::vector<Call>& calls, const Bases& bases, const Counts& first,
                            const Counts& counts, Binder* binder) const {
  KernelCall slab;
  std::array<Plane, most_planes> more;
  slab.more = more.data();
  for (const Call& call : calls) {
    const std::span planes(call.is_machine_code ? more.data() : slab.planes.data(),
                           call.lanes.size());
    const auto run_on = [&](int64_t rows) {
      if (rows == 0) return;
      const bool is_line = call.walk == Call::Walk::line;
      slab.rows = is_line ? 1 : rows;
      slab.columns = is_line ? rows * call.columns : call.columns;
      if (call.walk == Call::Walk::narrow_rows)
        return feed(Loop(slab, planes.size(), call.width), call.kernel, binder);
      if (binder && call.is_machine_code) return binder->add(call.kernel, slab, planes);
      call_or_bind(binder, call.kernel, slab, planes.size());
    };
    for (size_t i = 0; const Call::Lane& lane : call.lanes)
      planes[i++] = {bases[lane.base] + lane.offset, lane.row_stride, lane.column_stride};
    if (!call.by_segment) {
      run_on(counts[at(call.level)]);
      continue;
    }
    const int64_t* offset = &grid_.offsets[first[at(Level::segments)]];
    for (int64_t left = counts[at(Level::segments)]; true; ++offset) {
      const Counts taken = {0, 1, offset[1] - offset[0]};
      run_on(taken[at(Level::rows)]);
      if (--left == 0) break;
      for (size_t i = 0; i < planes.size(); ++i)
        planes[i].data += taken[at(call.lanes[i].level)] * call.lanes[i].row_bytes;
    }
  }
}

void run(const Fused& instruction, Operands inputs, Operands outputs) {
  Interpreter(instruction, inputs, outputs).run(inputs, outputs);
}

}  // namespace spool::detail::kernels::cpu
