#include <spool/nn/detail/state_reader.h>
#include <spool/nn/module.h>
#include <spool/ops/compare.h>
#include <spool/ops/copies.h>
#include <spool/ops/reductions.h>

#include <fmt/format.h>

#include <algorithm>

namespace spool::nn {
namespace {

struct PlannedCopy {
  std::string key;
  Tensor target, source;
};

bool are_tied(const Tensor& a, const Tensor& b) {
  return a.numel() > 0 && a.array().start() == b.array().start() && a.shape() == b.shape() &&
         a.strides() == b.strides() && a.dtype() == b.dtype();
}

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

const PlannedCopy* find_copy_into(const std::vector<PlannedCopy>& plan, const Tensor& target) {
  const auto found = std::ranges::find_if(
      plan, [&](const PlannedCopy& copy) { return are_tied(copy.target, target); });
  return found == plan.end() ? nullptr : &*found;
}

// Whatever can fail comes before the first write. A source may be one of the module's own tensors,
// as when two are swapped, so such a one is read before then too.
void carry_out_copies(std::vector<PlannedCopy>& plan) {
  for (PlannedCopy& copy : plan) {
    const auto overwrites = [&](const PlannedCopy& other) {
      return other.target.array().may_overlap(copy.source.array());
    };
    if (std::ranges::any_of(plan, overwrites)) copy.source = clone(copy.source);
  }
  for (PlannedCopy& copy : plan) copy.target.assign(copy.source);
}

}  // namespace

LoadReport Module::load_state_dict(const TensorMap& state, LoadOptions options) {
  synchronize();  // while a failed check is pending, a device would skip the writes
  const TensorMap own = state_dict();
  detail::StateReader reader(state);
  LoadReport report;
  std::vector<PlannedCopy> plan;
  for (const auto& [key, target] : own) {
    const auto found = state.find(key);
    if (found == state.end() || !found->second.defined()) {
      report.missing.push_back(key);
      continue;
    }
    const Tensor source = found->second.detach();
    if (source.shape() != target.shape()) {
      report.misshapen.push_back(key);
    } else if (!accepts_writes(target)) {
      reader.fault(fmt::format("{:?} borrows const memory, which cannot be written", key));
    } else if (const PlannedCopy* twin = find_copy_into(plan, target); twin == nullptr) {
      plan.push_back({key, target, source});
    } else if (!values_agree(cast(twin->source, target.dtype()), cast(source, target.dtype()))) {
      reader.fault(fmt::format(
          "{:?} and {:?} are tied, but their values differ; erase the one that is not wanted",
          twin->key, key));
    }
  }
  std::erase_if(report.missing, [&](const std::string& key) {
    return find_copy_into(plan, own.at(key)) != nullptr;
  });
  for (const auto& [key, source] : state) {
    if (!own.contains(key)) report.unexpected.push_back(key);
  }

  if (options.strict) {
    for (const std::string& key : report.missing) reader.tensor(key, own.at(key).shape());
    for (const std::string& key : report.misshapen) reader.tensor(key, own.at(key).shape());
    for (const std::string& key : report.unexpected) reader.unexpected(key);
  }
  reader.check();
  carry_out_copies(plan);
  return report;
}

}  // namespace spool::nn
