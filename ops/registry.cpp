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
  using namespace detail;
  Entries all;
  for (Family* family : {engine_ops,    activation_ops,    attention_ops, binary_ops,
                         blend_ops,     convolution_ops,   copy_ops,      decomposition_ops,
                         distance_ops,  division_ops,      dropout_ops,   elementwise_loss_ops,
                         embedding_ops, expand_ops,        index_ops,     join_ops,
                         linalg_ops,    loss_ops,          matmul_ops,    normalization_ops,
                         pooling_ops,   recompute_ops,     recurrent_ops, reduction_ops,
                         scan_ops,      sequence_edit_ops, sequence_ops,  sequence_pool_ops,
                         softmax_ops,   sorting_ops,       subscript_ops, triangle_ops,
                         unary_ops,     view_ops,          vmap_ops,      write_ops,
                         fourier_ops,   special_ops,       triangular_ops}) {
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
