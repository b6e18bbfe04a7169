#include <spool/core/graph/attributes.h>
#include <spool/core/kernels/launch.h>
#include <spool/transforms/detail/c/snapshot.h>
#include <spool/transforms/detail/undoer.h>

#include <unordered_map>
#include <unordered_set>

namespace spool::detail::c {
namespace {

using kernels::Instruction;
using kernels::Operands;

constexpr int64_t most_elements = int64_t{1} << 30;  // a long of C may have 32 bits

Array whole_of(const Array& x) {
  return Array::on_storage(x.storage(), {x.storage().bytes() / size_of(x.dtype())}, x.dtype(),
                           x.device());
}

Array copy_on_cpu(const Array& x) {
  const Interception none(nullptr);
  Array copy(x.shape(), x.dtype());
  kernels::copy(copy, x);
  return copy;
}

// Runs a function's launches as primitives, and notes them.
class Witness final : public Undoer {
 public:
  Witness() : Undoer(Purpose::saving_as_c) {}
  ~Witness() override {
    try_to([&] { restore_values(); });
    undo_changes();
    generator_.set_state(random_);
    storage_era = outer_era_;
  }

  Snapshot take(const std::function<std::vector<Tensor>(Inputs)>& f, const Inputs& examples) {
    Inputs arguments;
    for (const Tensor& example : examples) {
      Tensor& x = arguments.emplace_back(kernels::pack(example.array()), example.lod());
      if (example.requires_grad()) x.set_requires_grad();
      snapshot_.inputs.push_back(
          add({.kind = Kind::input, .is_own = true, .lod = x.lod()}, x.array()));
      snapshot_.regions.back().shown = placed(x.array());
    }
    {
      const Listening listening(*this);
      const std::vector<Tensor> results = f(std::move(arguments));
      site_ = site_of("a result");
      for (const Tensor& result : results) {
        if (!result.defined()) site_->refuse("is undefined");
        const Array from = placed(result.array());
        const Array all = snapshot_.add_region({.kind = Kind::output, .lod = result.lod()},
                                               result.numel(), result.dtype());
        const Array to = kernels::reshape(all, result.shape());
        snapshot_.region_of(to).shown = to;
        snapshot_.outputs.push_back(graph::slot_of(to).home);
        if (to.numel() > 0) snapshot_.add_step({kernels::Copy(), {from}, {to}}, site_);
      }
      site_ = nullptr;
    }
    restore_values();
    homes_.clear();
    filled_.clear();
    packed_.clear();
    return std::exchange(snapshot_, {});
  }

  TensorList hear(const Heard& call, const Inputs& inputs) override {
    for (const Tensor& x : inputs) {
      if (x.defined()) note_name(x.impl().base ? Tensor(x.impl().base) : x, "");
    }
    const std::string_view op = call.settings().op;
    const auto leave = [&] { --depth, site_ = nullptr; };
    site_ = site_of(op);
    ++depth;
    try {
      TensorList results = call.run(inputs);
      leave();
      return results;
    } catch (...) {
      leave();
      throw;
    }
  }

  void note_name(const Tensor& x, std::string_view otherwise) override {
    if (x.array().storage().borrowed()) return;
    Region& region = snapshot_.regions[home_of(x.array())];
    if (region.is_own || !region.name.empty()) return;
    region.name = x.name().empty() ? otherwise : x.name();
    if (!region.shown || !region.name.empty()) region.shown = placed(x.array());
  }

  Ref<Storage> make_storage(Device device, size_t bytes, DType dtype, bool is_for_host) override {
    Ref<Storage> storage = Storage::make_on(device, bytes, dtype);
    if (aside > 0) return storage;
    if (is_for_host) return filled_.insert(storage->mark()), storage;
    // So that what no step fills is the same in both calls.
    const Array all = Array::on_storage(*storage, {bytes / size_of(dtype)}, dtype, device);
    const Interception none(nullptr);
    kernels::fill(all, 0);
    add({.kind = Kind::temporary, .is_own = true}, all);
    return storage;
  }

  void launch(const Instruction& instruction, Operands inputs, Operands outputs) override {
    const auto is_empty = [](const Array* x) { return x->numel() == 0; };
    if (std::ranges::all_of(outputs.empty() ? inputs : outputs, is_empty)) return;
    if (aside == 0 && takes_apart(instruction, inputs, outputs)) return;
    if (aside == 0) {
      const auto site = site_ && !site_->op.empty() ? site_ : site_of(graph::name_of(instruction));
      graph::Step step{instruction, {}, {}};
      graph::own_lists(step, nullptr);
      for (const Array* x : outputs) prepare_write(*x, site);
      for (const Array* x : inputs) step.inputs.push_back(placed(*x));
      for (const Array* x : outputs) step.outputs.push_back(placed(*x));
      for_each_operand(step, [&](const Array& x) {
        if (x.numel() > most_elements) site->refuse("works on more than 2^30 elements");
      });
      snapshot_.add_step(std::move(step), site);
    }
    const Interception none(nullptr);
    kernels::launch_any(instruction, inputs, outputs);
  }

  void reach(const Array& x, Access access) override {
    if (aside > 0 || x.storage().borrowed()) return;
    const auto site = site_ ? site_ : site_of("the call");
    const uint32_t home = home_of(x);
    snapshot_.reads.emplace_back(home, site);
    if (access != Access::write) return;
    if (!snapshot_.regions[home].is_own)
      site->refuse("writes to a tensor's mutable_data(), which C cannot repeat. Write it in ops.");
    // From here on it is another constant.
    Region& old = snapshot_.regions[home];
    old.live = copy_on_cpu(*old.live);
    filled_.insert(x.storage().mark());
    homes_.erase(x.storage().mark());
  }

  void reach_all() override {
    site_of("parallel_for")
        ->refuse("shares work out to threads, whose ops cannot be seen. Use a plain loop.");
  }

 private:
  static std::shared_ptr<const Site> site_of(std::string_view op) {
    return std::make_shared<const Site>(Site{std::string(op), call_stack()});
  }

  uint32_t add(Region region, const Array& x) {
    region.live = whole_of(x);
    region.version = x.storage().version();
    const int64_t count = region.live->numel();
    return homes_[x.storage().mark()] =
               graph::slot_of(snapshot_.add_region(std::move(region), count, x.dtype())).home;
  }

  uint32_t home_of(const Array& x) {
    if (const auto found = homes_.find(x.storage().mark()); found != homes_.end())
      return found->second;
    x.storage().require_memory();
    const bool is_own = filled_.contains(x.storage().mark());
    const Array all = whole_of(x);
    return add({.kind = Kind::constant,
                .values = is_own || !x.device().is_cpu() ? copy_on_cpu(all) : all,
                .is_own = is_own},
               x);
  }

  Array placed(const Array& x) {
    if (x.storage().borrowed()) {
      const Interception none(nullptr);
      return placed(kernels::clone_with_gaps(x));
    }
    graph::Slot& slot = *snapshot_.draft.slots[home_of(x)];
    if (slot.dtype != x.dtype())
      site_of("the call")->refuse("takes a tensor's bytes for another dtype");
    return Array::on_storage(slot, {}, x.dtype(), Device())
        .view(x.shape(), x.strides(), x.offset() / size_of(x.dtype()));
  }

  // What was there before the call becomes state. An input or a constant of its own is copied
  // first.
  void prepare_write(const Array& x, const std::shared_ptr<const Site>& site) {
    if (x.storage().borrowed())
      site->refuse("writes to borrowed memory. Write to a clone() of it.");
    Region* region = &snapshot_.regions[home_of(x)];
    if (region->kind == Kind::constant && !region->is_own) {
      region->kind = Kind::state;
      region->values = copy_on_cpu(*region->live);
    } else if (region->kind == Kind::constant || region->kind == Kind::input) {
      const Array old = placed(*region->live);
      region->live.reset();
      region = &snapshot_.regions[add({.kind = Kind::temporary, .is_own = true}, x)];
      snapshot_.add_step({kernels::Copy(), {old}, {placed(whole_of(x))}}, site);
    }
    region->maker = site;
    packed_.erase(x.storage().mark());
  }

  bool takes_apart(const Instruction& instruction, Operands inputs, Operands outputs) {
    return instruction.visit([&]<class I>(const I& each) {
      if constexpr (std::same_as<I, kernels::Checksum>) {
        return kernels::fill(*outputs[0], 0), true;  // a fixed program cannot differ from itself
      } else if constexpr (kernels::FastPath<I> && !std::same_as<I, kernels::AdamStep>) {
        return decompose(each, inputs, outputs), true;
      } else if constexpr (std::same_as<I, kernels::Matmul>) {
        const Array& b = *inputs[1];
        if (!is_16_bit(b.dtype()) && (b.strides().back() == 1 || b.shape()[-1] == 1)) return false;
        const Array dense = with_dense_rows(b);
        return launch(each, Operands({inputs[0], &dense, inputs.optional(2)}).present(), outputs),
               true;
      }
      return false;
    });
  }

  // One copy serves for as long as nothing is written there.
  Array with_dense_rows(const Array& b) {
    const uint32_t mark = b.storage().mark();
    for (auto [each, end] = packed_.equal_range(mark);
         each != end && !b.storage().may_change_unseen(); ++each) {
      if (graph::lie_alike(each->second.first, b)) return each->second.second;
    }
    const Array distinct = kernels::without_repeats(b, b.rank() - 1);
    const Array dense(distinct.shape(), arithmetic_dtype(b.dtype()), b.device());
    kernels::copy(dense, distinct);
    return packed_.emplace(mark, std::pair(b, dense.broadcast_to(b.shape())))->second.second;
  }

  void restore_values() {
    const Interception none(nullptr);
    for (const Region& region : snapshot_.regions) {
      if (region.kind != Kind::state) continue;
      kernels::copy(*region.live, *region.values);
      if (!region.live->storage().journal) region.live->storage().set_version(region.version);
    }
  }

  Generator& generator_ = current_generator();
  RandomState random_ = generator_.state();
  uint32_t outer_era_ = std::exchange(storage_era, new_storage_era());
  Snapshot snapshot_;
  std::shared_ptr<const Site> site_;  // of the call that is running
  // By the storages' marks.
  std::unordered_map<uint32_t, uint32_t> homes_;
  std::unordered_set<uint32_t> filled_;  // by the host
  std::unordered_multimap<uint32_t, std::pair<Array, Array>> packed_;
};

}  // namespace

void Site::refuse(std::string_view reason) const {
  throw ValueError("save_c: {}{} {}", op.empty() ? "the call" : op, at_site(find_call_site(stack)),
                   reason);
}

Array Snapshot::add_region(Region region, int64_t count, DType dtype) {
  const auto index = static_cast<uint32_t>(draft.slots.size());
  const auto role = region.kind == Kind::temporary ? graph::Role::local : graph::Role::outside;
  graph::Slot& slot = *draft.slots.emplace_back(
      new graph::Slot(index, role, count * size_of(dtype), Device(), dtype));
  slot.home = static_cast<uint32_t>(regions.size());
  regions.push_back(std::move(region));
  return Array::on_storage(slot, {count}, dtype, Device());
}

void Snapshot::add_step(graph::Step step, std::shared_ptr<const Site> site) {
  step.origin = sites.size();
  sites.push_back(std::move(site));
  draft.steps.push_back(std::move(step));
}

std::array<Snapshot, 2> take_snapshots(const std::function<std::vector<Tensor>(Inputs)>& f,
                                       const Inputs& examples) {
  std::array<Snapshot, 2> both;
  {
    Witness witness;
    for (Snapshot& each : both) each = witness.take(f, examples);
  }
  for (Snapshot& each : both) {
    for (Region& region : each.regions)
      region.is_kept = region.is_own && region.live && !region.live->storage().has_one_owner();
  }
  return both;
}

}  // namespace spool::detail::c
