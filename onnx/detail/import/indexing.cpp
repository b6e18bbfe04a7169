// Ops that pick or replace elements by indices, of which a negative one counts from the end.
#include <spool/onnx/detail/import/rules.h>

namespace spool::detail::onnx::importing {
namespace {

using Subscripts = std::vector<Subscript>;

Tensor picked(const Tensor& x, std::span<const Subscript> subscripts) { return x[subscripts]; }

// A boolean subscript would be taken for a mask.
Tensor as_indices(const Tensor& x) {
  if (!is_integer(x.dtype())) throw DTypeError("the indices are {}, not integers", x.dtype());
  return cast(x, DType::i64);
}

// One that is out of range stays as it is, for the op to name.
Tensor from_start(const Tensor& indices, int64_t size) {
  const Tensor own = as_indices(indices);
  return where((own < 0) & (own >= -size), own + size, own);
}

Tensor taken(const Tensor& x, int axis, const Tensor& indices) {
  Subscripts subscripts(resolve_axis("axis", axis, x.rank()), Slice{});
  subscripts.emplace_back(as_indices(indices));
  return picked(x, subscripts);
}

Action gather_rule(Binding& node) {
  return [axis = node.axis(0)](const Arguments& in) { return taken(in[0], axis, in[1]); };
}

Action gather_elements(Binding& node) {
  return [axis = node.axis(0)](const Arguments& in) {
    return gather(in[0], axis, from_start(in[1], in[0].size(axis)));
  };
}

// The last axis of `indices` lists a position on the axes of x that follow its batch axes.
Tensor at_positions(const Tensor& x, const Tensor& indices, int batch_axes) {
  require_rank("the tensor of indices", indices, batch_axes + 1);
  const int64_t depth = indices.size(-1);
  if (depth < 1 || batch_axes + depth > x.rank() ||
      x.shape().between(0, batch_axes) != indices.shape().between(0, batch_axes))
    throw ShapeError("the indices {} do not fit the data {}", indices.shape(), x.shape());
  const std::vector<Tensor> coordinates = unbind(as_indices(indices), -1);
  Subscripts subscripts;
  for (int axis = 0; axis < batch_axes; ++axis)
    subscripts.emplace_back(along(arange(x.size(axis)), axis, coordinates[0]));
  subscripts.insert(subscripts.end(), coordinates.begin(), coordinates.end());
  return picked(x, subscripts);
}

Action gather_nd(Binding& node) {
  const int batch_axes =
      static_cast<int>(std::min<int64_t>(node.integer("batch_dims", 0, 0), max_rank));
  return [=](const Arguments& in) { return at_positions(in[0], in[1], batch_axes); };
}

// Sorts the updates by their index. Then each round doubles the count of earlier ones that an
// update has taken in, until the last of every run of equal indices holds them all. scatter() keeps
// that.
Tensor scatter_combined(const Tensor& x, int axis, const Tensor& indices, const Tensor& updates,
                        Tensor (*combine)(const Operand&, const Operand&)) {
  const auto [places, order] = sort(indices, axis);
  Tensor values = gather(updates, axis, order);
  for (int64_t gap = 1; gap < places.size(axis); gap *= 2) {
    const Tensor in_run = equal(places, pad(places, axis, gap, -gap, -1));
    values = where(in_run, combine(values, where(in_run, roll(values, gap, axis), 1)), values);
  }
  return scatter(x, axis, places, combine(gather(x, axis, places), values));
}

Tensor scattered(const Tensor& x, int axis, const Tensor& indices, const Tensor& updates,
                 std::string_view reduction) {
  if (updates.shape() != indices.shape())
    throw ShapeError("the updates are {}, but the indices {}", updates.shape(), indices.shape());
  if (reduction == "none") return scatter(x, axis, indices, updates);
  if (reduction == "add") return scatter_add(x, axis, indices, updates);
  if (reduction == "mul") return scatter_combined(x, axis, indices, updates, spool::operator*);
  if (reduction == "max") return scatter_combined(x, axis, indices, updates, maximum);
  return scatter_combined(x, axis, indices, updates, minimum);
}

std::string scatter_reduction(Binding& node) {
  return node.choice("reduction", {"none", "add", "mul", "max", "min"});
}

Action scatter_elements(Binding& node) {
  return [axis = node.axis(0), reduction = scatter_reduction(node)](const Arguments& in) {
    return scattered(in[0], axis, from_start(in[1], in[0].size(axis)), in[2], reduction);
  };
}

// As a scatter of rows, into a matrix with a row for each position.
Action scatter_nd(Binding& node) {
  return [reduction = scatter_reduction(node)](const Arguments& in) {
    const Tensor x = in[0];
    const int depth = static_cast<int>(std::min<int64_t>(in[1].size(-1), x.rank()));
    const Shape grid = x.shape().between(0, depth), row = x.shape().between(depth, x.rank());
    const Tensor rows = at_positions(reshape(arange(grid.numel()), grid), in[1], 0);
    const Shape wanted = spliced(x.shape(), 0, depth, rows.shape());
    if (in[2].shape() != wanted)
      throw ShapeError("the updates are {}, not {}", in[2].shape(), wanted);
    const Shape flat = {rows.numel(), row.numel()};
    const Tensor y = scattered(reshape(x, {grid.numel(), row.numel()}), 0,
                               broadcast_to(reshape(rows, {rows.numel(), 1}), flat),
                               reshape(in[2], flat), reduction);
    return reshape(y, x.shape());
  };
}

// An index that is out of range has no place that is on.
Action one_hot_rule(Binding& node) {
  node.mark(Use::setting, {1, 2});
  return [axis = node.axis(-1), wraps = node.opset() >= 11](const Arguments& in) {
    const auto depth = in.number(1).to<int64_t>();
    const Tensor classes = arange(depth), values = flatten(in[2]);
    require_length("values", values.numel(), 2);
    const Tensor ids = expand_dims(cast(in[0], DType::i64), axis);
    const Tensor is_on = equal(wraps ? from_start(ids, depth) : ids, along(classes, axis, ids));
    return where(is_on, select(values, 0, 1), select(values, 0, 0));
  };
}

Action compress(Binding& node) {
  return [flattens = !node.has("axis"), axis = node.axis(0)](const Arguments& in) {
    require_rank("the condition", in[1], 1, 1);
    return taken(flattens ? flatten(in[0]) : in[0], axis, flatten(nonzero(in[1])));
  };
}

Action reverse_sequence(Binding& node) {
  const auto batch = static_cast<int>(node.integer("batch_axis", 1));
  const auto time = static_cast<int>(node.integer("time_axis", 0));
  return [=](const Arguments& in) {
    const Tensor x = in[0];
    const Tensor steps = along(arange(x.size(time)), time, x), lengths = along(in[1], batch, x);
    const Tensor sources = where(steps < lengths, lengths - 1 - steps, steps);
    return gather(x, time, broadcast_to(sources, x.shape()));
  };
}

}  // namespace

Entries indexing_entries() {
  return {
      {"Compress", {2}, compress},
      {"Gather", {2}, gather_rule},
      {"GatherElements", {2}, gather_elements},
      {"GatherND", {2}, gather_nd},
      unary("NonZero", [](const Tensor& x) { return transpose(nonzero(x), 0, 1); }),
      {"OneHot", {3}, one_hot_rule},
      {"ReverseSequence", {2}, reverse_sequence},
      {"Scatter", {3}, scatter_elements},
      {"ScatterElements", {3}, scatter_elements},
      {"ScatterND", {3}, scatter_nd},
  };
}

}  // namespace spool::detail::onnx::importing
