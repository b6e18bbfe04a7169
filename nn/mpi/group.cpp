#include <spool/core/system/detail/process.h>
#include <spool/nn/mpi/detail/agreement.h>
#include <spool/nn/mpi/detail/connection.h>
#include <spool/nn/mpi/group.h>
#include <spool/ops/ops.h>

#include <fmt/format.h>

#include <cmath>

namespace spool::mpi {
namespace {

using detail::Array;
using detail::Connection;

Array dense_elements(const Tensor& x) { return contiguous(x.detach()).array(); }

Tensor on_cpu(const Tensor& x) { return to(x.detach(), Device()); }

// The root's list, whatever its length.
std::vector<int64_t> list_from(Connection& connection, int root, const std::vector<int64_t>& own) {
  const UseDevice here{Device()};
  const Tensor length = full({}, std::ssize(own), DType::i64);
  connection.start_broadcast(length.array(), root);
  connection.wait();
  const Tensor list =
      root == connection.rank() ? from_vector(own) : zeros({length.item<int64_t>()}, DType::i64);
  connection.start_broadcast(list.array(), root);
  connection.wait();
  return list.to_vector<int64_t>();
}

// A copy of the root's tensor. Its elements have come once the connection has waited.
Tensor tensor_from(Connection& connection, int root, const Tensor& own) {
  const bool sending = root == connection.rank();
  std::vector<int64_t> form;  // the dtype, the count of LoD levels, and the shape
  std::vector<std::vector<int64_t>> levels;
  if (sending) {
    levels = own.lod().offsets();
    form = {static_cast<int64_t>(own.dtype()), std::ssize(levels)};
    for (const int64_t size : own.shape()) form.push_back(size);
  }
  form = list_from(connection, root, form);
  levels.resize(form[1]);
  for (std::vector<int64_t>& level : levels) level = list_from(connection, root, level);

  const Array elements(std::vector(form.begin() + 2, form.end()), static_cast<DType>(form[0]));
  if (sending) Tensor(elements).assign(own);
  connection.start_broadcast(elements, root);
  return Tensor(elements, levels.empty() ? Lod() : Lod::from_offsets(levels));
}

std::string_view reduction_name(Reduce how) {
  switch (how) {
    case Reduce::sum: return "sum";
    case Reduce::mean: return "mean";
    case Reduce::min: return "min";
    case Reduce::max: break;
  }
  return "max";
}

}  // namespace

Group::Group(GroupOptions options) : connection_(Connection::open()) {
  const char* asked = std::getenv("SPOOL_RANK_PATIENCE");
  const double patience = options.patience.value_or(asked ? std::strtod(asked, nullptr) : 1800);
  if (!(patience > 0)) throw ValueError("Group: the patience must be a number of seconds above 0");
  connection_.patience = patience;
  if (options.quiet && rank() != 0) standard_output_ = detail::silence_output();
}

Group::~Group() {
  if (standard_output_ >= 0) detail::restore_output(standard_output_);
}

int Group::rank() const { return connection_.rank(); }
int Group::size() const { return connection_.size(); }

Device Group::own_device(std::string_view name) const {
  const Device first(name);
  if (first.is_cpu() || name.find(':') != std::string_view::npos) return first;
  const std::string kind = to_string(first).substr(0, to_string(first).find(':') + 1);
  std::vector<Device> alike = devices();
  std::erase_if(alike, [&](Device device) {
    return !to_string(device).starts_with(kind) || is_gpu(device) != is_gpu(first);
  });
  return alike[connection_.rank_on_machine() % alike.size()];
}

void Group::barrier() const {
  connection_.begin("barrier");
  connection_.finish();
}

Tensor Group::broadcast(const Tensor& x, int root) const {
  if (root < 0 || root >= size())
    throw ValueError("broadcast: the root is {}; it must be in 0 .. {}", root, size() - 1);
  const Tensor own = root == rank() ? on_cpu(x) : Tensor();
  connection_.begin(fmt::format("broadcast from rank {}", root));
  const Tensor result = tensor_from(connection_, root, own);
  connection_.finish();
  return to(result, x.defined() ? x.device() : default_device());
}

std::vector<Tensor> Group::all_gather(const Tensor& x) const {
  const Tensor own = on_cpu(x);
  std::vector<Tensor> all(size());
  connection_.begin("all_gather");
  for (int root = 0; root < size(); ++root) all[root] = tensor_from(connection_, root, own);
  connection_.finish();
  for (Tensor& each : all) each = to(each, x.device());
  return all;
}

Tensor Group::all_reduce(const Tensor& x, Reduce how) const {
  if (!x.device().is_cpu()) return to(all_reduce(on_cpu(x), how), x.device());
  if (detail::is_16_bit(x.dtype()))
    return cast(all_reduce(cast(x.detach(), DType::f32), how), x.dtype());
  const bool floating = is_floating(x.dtype());
  const bool adding = how == Reduce::sum || how == Reduce::mean;
  if (how == Reduce::mean && !floating)
    throw DTypeError("all_reduce: a mean needs floats, not {}. Use cast(x, dtype).", x.dtype());
  const Array own = dense_elements(floating ? x : cast(x, DType::i64));
  Tensor result(Array::like(own), x.lod());

  connection_.begin(
      fmt::format("all_reduce ({}) of {} {}", reduction_name(how), x.dtype(), x.shape()));
  connection_.start_reduce(own, result.array(), adding ? Reduce::sum : how);
  Tensor nans;  // MPI's minimum and maximum may drop them
  if (floating && !adding) {
    nans = zeros_like(result);
    connection_.start_reduce(dense_elements(where(isnan(x), x.detach(), 0)), nans.array(),
                             Reduce::sum);
  }
  connection_.finish();

  if (how == Reduce::mean) result /= size();
  if (nans.defined()) return where(isnan(nans), nans, result);
  return adding ? result : cast(result, x.dtype());
}

double Group::mean(double value, double weight) const {
  if (!std::isfinite(weight) || weight < 0)
    throw ValueError("mean: the weight is {}; it must be finite and not negative", weight);
  const UseDevice here{Device()};
  const std::vector<double> sums =
      all_reduce(tensor({weight > 0 ? value * weight : 0, weight}, DType::f64)).to_vector<double>();
  return sums[1] > 0 ? sums[0] / sums[1] : 0;
}

void Group::shard(nn::Batcher& loader) const {
  TensorMap state = loader.state_dict();
  std::vector<std::string> facts;
  for (const char* key :
       {"samples", "elements", "batch_size", "shuffle", "drop_last", "epoch", "batch"})
    facts.push_back(fmt::format("{} = {}", key, state.at(key).item<int64_t>()));
  for (const char* key : {"weights", "lengths"}) {
    if (state.contains(key))
      facts.push_back(
          fmt::format("the checksum of the {} = {}", key, state.at(key).item<int64_t>()));
  }
  detail::require_agreement(*this, "shard: the ranks have different loaders", facts);

  const Tensor seed = broadcast(state.at("seed"));
  if (seed.item<int64_t>() != state.at("seed").item<int64_t>()) {
    state["seed"] = seed;
    loader.load_state_dict(state);
  }
  loader.shard(rank(), size());
}

}  // namespace spool::mpi
