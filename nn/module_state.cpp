#include <spool/autograd/detail/write.h>
#include <spool/autograd/guards.h>
#include <spool/autograd/saved_value.h>
#include <spool/nn/detail/state_reader.h>
#include <spool/nn/module.h>
#include <spool/ops/elementwise/blends.h>
#include <spool/ops/elementwise/compare.h>
#include <spool/ops/reducing/reductions.h>
#include <spool/ops/shapes/copies.h>

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <tuple>
#include <unordered_set>

namespace spool::nn {
namespace {

struct PlannedCopy {
  std::string key;
  Tensor target, source;
};

// Tied tensors show the same elements in the same way.
using Window = std::tuple<std::pair<const void*, int64_t>, DType, std::vector<int64_t>>;

Window window_of(const Tensor& x) {
  std::vector<int64_t> layout = x.strides();
  layout.insert(layout.end(), x.shape().begin(), x.shape().end());
  return {x.numel() > 0 ? x.array().start() : std::pair<const void*, int64_t>(&x.impl(), 0),
          x.dtype(), layout};
}

using Plan = std::map<Window, PlannedCopy>;

bool values_agree(const Tensor& a, const Tensor& b) {
  return all(logical_or(equal(a, b), logical_and(isnan(a), isnan(b)))).item<bool>();
}

// Only borrowed memory can be const. The tape keeps copies of it, so a trial write stales nothing.
bool accepts_writes(const Tensor& tensor) try {
  if (tensor.array().storage().borrowed()) tensor.array().storage().begin_write();
  return true;
} catch (const ValueError&) {
  return false;
}

// Whatever can fail comes before the first write. A source may be one of the module's own tensors,
// as when two are swapped, so such a one is read before then too.
void carry_out_copies(Plan& plan) {
  std::unordered_set<const void*> written;
  bool borrows = false;  // such memory can be shared by any storage
  for (const auto& [window, copy] : plan) {
    written.insert(&copy.target.array().storage());
    borrows |= copy.target.array().storage().borrowed();
  }
  for (auto& [window, copy] : plan) {
    const detail::Storage& storage = copy.source.array().storage();
    if (borrows || storage.borrowed() || written.contains(&storage))
      copy.source = clone(copy.source);
  }
  for (auto& [window, copy] : plan) copy.target.assign(copy.source);
}

// What a target gets for its own memory, or nothing if its present one takes a copy.
Tensor memory_for(const Tensor& target, const Tensor& source, bool takes_over) {
  if (!takes_over && !target.array().is_expanded()) return {};
  const bool keeps_dtype = takes_over && is_floating(target.dtype()) && is_floating(source.dtype());
  const Tensor fitted = to(keeps_dtype ? source : cast(source, target.dtype()), target.device());
  const bool is_usable = fitted.array().is_dense() && !fitted.array().storage().borrowed();
  return is_usable && (takes_over || !fitted.is_same(source)) ? fitted : clone(fitted);
}

// Advice, if another start would turn most of the unexpected keys into missing ones.
std::string advice_on_prefix(const LoadReport& report) {
  if (report.missing.empty()) return "";
  std::string from, to;
  size_t longest = 0;
  const std::string wanted = "." + report.missing[0];
  for (const std::string& key : report.unexpected) {
    const std::string given = "." + key;
    const auto apart =
        std::ranges::mismatch(wanted.rbegin(), wanted.rend(), given.rbegin(), given.rend());
    const size_t length =
        std::distance(std::find(apart.in1.base(), wanted.end(), '.'), wanted.end());
    if (length <= longest) continue;
    longest = length;
    from = key.substr(0, given.size() - length);
    to = report.missing[0].substr(0, wanted.size() - length);
  }
  const size_t mended = std::ranges::count_if(report.unexpected, [&](const std::string& key) {
    return key.starts_with(from) &&
           std::ranges::binary_search(report.missing, to + key.substr(from.size()));
  });
  if (mended < 2 || 2 * mended <= report.missing.size()) return "";
  return fmt::format("{} of these keys differ by a prefix. Try rename_prefix(state, {:?}, {:?}).",
                     mended, from, to);
}

// PyTorch added this buffer late, and so loads the weights that lack it.
bool is_optional(const std::string& key) { return ("." + key).ends_with(".num_batches_tracked"); }

}  // namespace

LoadReport Module::load_state_dict(const TensorMap& state, LoadOptions options) {
  synchronize();  // while a failed check is pending, a device would skip the writes
  const TensorMap own = state_dict();
  for (const auto& [key, values] : state) {
    if (values.defined() && values.requires_grad() && own.contains(key))
      detail::records_write(fmt::format("load_state_dict of {:?}", key), own.at(key), true);
  }
  const NoGrad untracked;
  detail::StateReader reader(state);
  LoadReport report;
  Plan plan;
  for (const auto& [key, target] : own) {
    const auto found = state.find(key);
    if (found == state.end() || !found->second.defined()) {
      if (!is_optional(key)) report.missing.push_back(key);
      continue;
    }
    const Tensor source = found->second.detach();
    if (source.shape() != target.shape()) {
      report.misshapen.push_back(key);
    } else if (!accepts_writes(target)) {
      reader.fault(fmt::format("{:?} borrows const memory, which cannot be written", key));
    } else if (const auto [entry, is_new] =
                   plan.try_emplace(window_of(target), PlannedCopy{key, target, source});
               !is_new && !values_agree(cast(entry->second.source, target.dtype()),
                                        cast(source, target.dtype()))) {
      reader.fault(fmt::format(
          "{:?} and {:?} are tied, but their values differ; erase the one that is not wanted",
          entry->second.key, key));
    }
  }
  std::erase_if(report.missing,
                [&](const std::string& key) { return plan.contains(window_of(own.at(key))); });
  for (const auto& [key, source] : state) {
    if (!own.contains(key)) report.unexpected.push_back(key);
  }

  if (options.strict) {
    if (const std::string advice = advice_on_prefix(report); !advice.empty()) reader.fault(advice);
    for (const std::string& key : report.missing) reader.tensor(key, own.at(key).shape());
    for (const std::string& key : report.misshapen) reader.tensor(key, own.at(key).shape());
    for (const std::string& key : report.unexpected) reader.unexpected(key);
  }
  reader.check();

  std::map<Window, Tensor> memories;
  std::set<Window> taken;  // a state may tie what the module does not
  std::erase_if(plan, [&](const auto& entry) {
    Tensor memory = memory_for(entry.second.target, entry.second.source, options.take_over);
    if (memory.defined() && !taken.insert(window_of(memory)).second) memory = clone(memory);
    return memory.defined() && memories.emplace(entry.first, std::move(memory)).second;
  });
  carry_out_copies(plan);
  for (auto& [key, target] : memories.empty() ? Named() : collect(Kept::both)) {
    const auto memory = memories.find(window_of(target));
    if (memory == memories.end()) continue;
    target.zero_grad();
    detail::give_memory(target, memory->second.array());
  }
  return report;
}

void Module::take_from(std::string_view op, const Module& other, const Operand* share) {
  const Named targets = collect(Kept::both);
  const Named given = other.collect(Kept::both);
  std::map<std::string, Tensor> sources(given.begin(), given.end());
  std::vector<std::pair<Tensor, Tensor>> pairs;
  std::unordered_set<const void*> seen;
  for (const auto& [key, target] : targets) {
    const auto source = sources.extract(key);
    if (!source) throw ValueError("{}: the other module has no {:?}", op, key);
    if (source.mapped().shape() != target.shape()) {
      throw ShapeError("{}: {:?} is {} here, but {} in the other module", op, key, target.shape(),
                       source.mapped().shape());
    }
    if (share && detail::is_16_bit(target.dtype()))
      throw DTypeError("{}: {:?} is {}, which would lose small steps. Keep the average in float32.",
                       op, key, target.dtype());
    if (seen.insert(&target.impl()).second) pairs.emplace_back(target, source.mapped());
  }
  if (!sources.empty())
    throw ValueError("{}: the other module has {:?}, and this one not", op, sources.begin()->first);

  const NoGrad untracked;
  for (auto& [target, source] : pairs) {
    const bool mixes = share != nullptr && is_floating(target.dtype());
    target.assign(mixes ? lerp(target, spool::to(source, target.device()), *share) : source);
  }
}

void Module::copy_from(const Module& other) { take_from("copy_from", other, nullptr); }

void Module::average_from(const Module& other, const Operand& share) {
  if (const auto number = share.number().to<double>(); !(number >= 0 && number <= 1))
    throw ValueError("average_from: the share is {}; it must be in 0 .. 1", number);
  if (share.is_tensor() && share.tensor().rank() != 0)
    throw ShapeError("average_from: the share is {}, not one number", share.tensor().shape());
  take_from("average_from", other, &share);
}

}  // namespace spool::nn
