#include <spool/autograd/detail/placement.h>
#include <spool/core/base/names.h>
#include <spool/ops/detail/family.h>
#include <spool/ops/random/random.h>

#include <algorithm>
#include <mutex>

namespace spool {
namespace {

using detail::Entries;

// The engine's own Operators. Accumulate shows on the tape of a gradient that is the sum of two.
Entries engine_ops() {
  const auto doubled_gradient = [](const Tensor& x) {
    const EnableGrad recording;
    const Tensor leaf = x.requires_grad() ? x : x.detach().set_requires_grad();
    return grad(sum(leaf * leaf), {leaf}, {.create_graph = true})[0];
  };
  const auto round_trip = [](const Tensor& x) {
    return to(detail::record_transfer(x, Device()), x.device());
  };
  return {{"Transfer", "dx = to(g, x.device())", {{round_trip, {{2, 3}}}, {round_trip, {{0, 3}}}}},
          {"Accumulate",
           "da = g, db = g",
           {{doubled_gradient, {{2, 3}}}, {doubled_gradient, {{0, 3}}}}}};
}

// Listed by hand: a static link would drop a file that only registered itself.
Entries built_in_ops() {
  Entries all;
  for (const auto family : {
           engine_ops,
           detail::activation_ops,
           detail::attention_ops,
           detail::binary_ops,
           detail::blend_ops,
           detail::convolution_ops,
           detail::copy_ops,
           detail::decomposition_ops,
           detail::distance_ops,
           detail::division_ops,
           detail::dropout_ops,
           detail::elementwise_loss_ops,
           detail::embedding_ops,
           detail::expand_ops,
           detail::index_ops,
           detail::join_ops,
           detail::linalg_ops,
           detail::loss_ops,
           detail::matmul_ops,
           detail::normalization_ops,
           detail::pooling_ops,
           detail::recompute_ops,
           detail::recurrent_ops,
           detail::reduction_ops,
           detail::scan_ops,
           detail::sequence_edit_ops,
           detail::sequence_ops,
           detail::sequence_pool_ops,
           detail::softmax_ops,
           detail::sorting_ops,
           detail::subscript_ops,
           detail::triangle_ops,
           detail::trigonometry_ops,
           detail::unary_ops,
           detail::view_ops,
           detail::vmap_ops,
       }) {
    std::ranges::move(family(), std::back_inserter(all));
  }
  std::ranges::sort(all, {}, &OpEntry::name);
  return all;
}

std::mutex registry_mutex;

Entries& registry() {
  static Entries entries = built_in_ops();
  return entries;
}

}  // namespace

std::vector<Tensor> Sample::draw(DType dtype) const {
  std::vector<Tensor> inputs;
  inputs.reserve(shapes.size());
  for (const Shape& shape : shapes) {
    inputs.push_back(
        (rand(shape, dtype) * (range.high - range.low) + range.low).set_requires_grad());
  }
  return inputs;
}

std::vector<OpEntry> registered_ops() {
  const std::scoped_lock lock(registry_mutex);
  return registry();
}

std::optional<OpEntry> find_op(std::string_view name) {
  const std::scoped_lock lock(registry_mutex);
  const auto found = std::ranges::find_if(
      registry(), [&](const OpEntry& entry) { return detail::same_name(entry.name, name); });
  return found == registry().end() ? std::nullopt : std::optional(*found);
}

OpEntry get_op(std::string_view name) {
  if (auto entry = find_op(name)) return std::move(*entry);
  std::vector<std::string> names;
  for (const OpEntry& entry : registered_ops()) names.push_back(entry.name);
  throw ValueError("there is no registered op {:?}.{}", name, detail::suggest(name, names));
}

void register_op(OpEntry entry) {
  if (entry.name.empty() || entry.samples.empty()) {
    throw ValueError("register_op: the entry {:?} needs a name and at least one sample",
                     entry.name);
  }
  const std::scoped_lock lock(registry_mutex);
  const auto place = std::ranges::lower_bound(registry(), entry.name, {}, &OpEntry::name);
  if (std::ranges::any_of(registry(), [&](const OpEntry& other) {
        return detail::same_name(other.name, entry.name);
      })) {
    throw ValueError("register_op: {:?} is registered already", entry.name);
  }
  registry().insert(place, std::move(entry));
}

}  // namespace spool
