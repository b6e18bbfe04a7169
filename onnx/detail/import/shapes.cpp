// Ops that read a shape, or lay the same elements out in another.
#include <spool/onnx/detail/import/rules.h>

namespace spool::detail::onnx::importing {
namespace {

Action shape_rule(Binding& node) {
  node.mark(Use::form, {0});
  const int64_t start = node.integer("start", 0), end = node.integer("end", max_rank);
  return [=](const Arguments& in) {
    const Shape shape = in[0].shape();
    const auto clipped = [rank = shape.rank()](int64_t axis) {
      return std::clamp<int64_t>(axis < 0 ? axis + rank : axis, 0, rank);
    };
    const int64_t first = clipped(start), last = std::max(first, clipped(end));
    return from_vector(Integers(shape.begin() + first, shape.begin() + last));
  };
}

Action size_rule(Binding& node) {
  node.mark(Use::form, {0});
  return [](const Arguments& in) { return full({}, in[0].numel(), DType::i64); };
}

Action reshape_rule(Binding& node) {
  node.mark(Use::setting, {1});
  return [zero_copies = !node.flag("allowzero")](const Arguments& in) {
    Shape shape = in.integers(1);
    for (int axis = 0; zero_copies && axis < shape.rank(); ++axis) {
      if (shape[axis] == 0) shape[axis] = in[0].size(axis);
    }
    return reshape(in[0], shape);
  };
}

Action flatten_rule(Binding& node) {
  return [axis = node.axis(1)](const Arguments& in) {
    const Shape shape = in[0].shape();
    const int cut = axis == shape.rank() ? axis : resolve_axis("flatten", axis, shape.rank());
    return reshape(in[0],
                   {shape.between(0, cut).numel(), shape.between(cut, shape.rank()).numel()});
  };
}

Action squeeze_rule(Binding& node) {
  node.setting(1, "axes", 13);
  return [](const Arguments& in) {
    const Integers axes = in.sizes(1);
    return axes.empty() ? squeeze(in[0]) : squeeze(in[0], as_axes(axes));
  };
}

Action unsqueeze_rule(Binding& node) {
  node.setting(1, "axes", 13);
  node.require_input(1);
  return [](const Arguments& in) { return expand_dims(in[0], as_axes(in.sizes(1))); };
}

Action transpose_rule(Binding& node) {
  return [order = as_axes(node.integers("perm"))](const Arguments& in) {
    if (!order.empty()) return permute(in[0], order);
    const std::vector<int> axes = axes_from(0, in[0]);
    return permute(in[0], std::vector(axes.rbegin(), axes.rend()));
  };
}

Action expand_rule(Binding& node) {
  node.mark(Use::setting, {1});
  return [](const Arguments& in) { return expand(in[0], in.integers(1)); };
}

Action tile_rule(Binding& node) {
  node.mark(Use::setting, {1});
  return [](const Arguments& in) {
    const Integers repeats = in.sizes(1);
    require_length("repeats", repeats.size(), in[0].rank());
    return tile(in[0], repeats);
  };
}

Action concat_rule(Binding& node) {
  return [axis = node.axis()](const Arguments& in) { return concat(in.all(), axis); };
}

Action split_rule(Binding& node) {
  node.setting(1, "split", 13);
  const auto count = static_cast<int64_t>(node.output_count());
  if (count == 0 || node.integer("num_outputs", count) != count)
    node.refuse("with a wrong count of outputs");
  return [=, axis = node.axis(0)](const Arguments& in) {
    Integers sizes = in.sizes(1);
    if (sizes.empty()) {
      const int64_t total = in[0].size(axis), each = (total + count - 1) / count;
      for (int64_t i = 0; i < count; ++i)
        sizes.push_back(std::clamp<int64_t>(total - i * each, 0, each));
    }
    require_length("split", sizes.size(), count);
    return split(in[0], sizes, axis);
  };
}

Action slice_rule(Binding& node) {
  node.setting(1, "starts", 10);
  node.setting(2, "ends", 10);
  node.setting(3, "axes", 10);
  node.mark(Use::setting, {4});
  node.require_input(1);
  node.require_input(2);
  return [](const Arguments& in) {
    const Tensor x = in[0];
    const Integers starts = in.integers(1), ends = in.integers(2);
    const Integers steps = in.has(4) ? in.integers(4) : Integers(starts.size(), 1);
    std::vector<int> axes = axes_or_all(in.integers(3), x);
    if (!in.has(3) && axes.size() > starts.size()) axes.resize(starts.size());
    require_length("ends", ends.size(), starts.size());
    require_length("axes", axes.size(), starts.size());
    require_length("steps", steps.size(), starts.size());
    std::vector<Subscript> cuts(x.rank(), Slice{});
    for (size_t i = 0; i < axes.size(); ++i) {
      const int64_t longest = x.size(axes[i]) + 1;
      cuts[axes[i]] = Slice{starts[i], ends[i], std::clamp(steps[i], -longest, longest)};
    }
    return x[std::span<const Subscript>(cuts)];
  };
}

Action pad_rule(Binding& node) {
  node.setting(1, "pads", 11);
  node.setting(2, "value", 11);
  node.mark(Use::setting, {3});
  node.require_input(1);
  const std::string mode = node.choice("mode", {"constant", "reflect", "edge", "wrap"});
  const PadMode own = mode == "reflect" ? PadMode::reflect
                      : mode == "edge"  ? PadMode::replicate
                                        : PadMode::circular;
  return [=](const Arguments& in) {
    Tensor x = in[0];
    const Integers pads = in.sizes(1);
    const std::vector<int> axes = axes_or_all(in.integers(3), x);
    require_length("pads", pads.size(), 2 * axes.size());
    for (size_t i = 0; i < axes.size(); ++i) {
      const int64_t before = pads[i], after = pads[axes.size() + i];
      if (before == 0 && after == 0) continue;
      x = mode == "constant" ? pad(x, axes[i], before, after, in.number(2))
                             : pad(x, axes[i], before, after, own);
    }
    return x;
  };
}

Action depth_to_space(Binding& node) {
  const int64_t block = node.integer("blocksize", {}, 1);
  const bool depth_first = node.choice("mode", {"DCR", "CRD"}) == "DCR";
  return [=](const Arguments& in) {
    require_rank("the input", in[0], 4, 4);
    if (!depth_first) return pixel_shuffle(in[0], block);
    const Tensor blocks = permute(unflatten(in[0], 1, {block, block, -1}), {0, 3, 4, 1, 5, 2});
    return flatten(flatten(blocks, 4, 5), 2, 3);
  };
}

Action space_to_depth(Binding& node) {
  return [block = node.integer("blocksize", {}, 1)](const Arguments& in) {
    require_rank("the input", in[0], 4, 4);
    const Tensor blocks = unflatten(unflatten(in[0], 3, {-1, block}), 2, {-1, block});
    return flatten(permute(blocks, {0, 3, 5, 1, 2, 4}), 1, 3);
  };
}

Action trilu(Binding& node) {
  node.mark(Use::setting, {1});
  return [upper = node.flag("upper", true)](const Arguments& in) {
    const int64_t k = std::clamp(in.number(1).to<int64_t>(), -largest_setting, largest_setting);
    return upper ? triu(in[0], k) : tril(in[0], k);
  };
}

}  // namespace

Entries shape_entries() {
  return {
      {"Concat", {1, many}, concat_rule},
      {"DepthToSpace", {1}, depth_to_space},
      {"Expand", {2}, expand_rule},
      {"Flatten", {1}, flatten_rule},
      unary("Identity", [](const Tensor& x) { return x; }),
      {"Pad", {1, 4}, pad_rule, "reflecting or wrapping more than once"},
      {"Reshape", {2}, reshape_rule},
      {"Shape", {1}, shape_rule},
      {"Size", {1}, size_rule},
      {"Slice", {1, 5}, slice_rule},
      {"SpaceToDepth", {1}, space_to_depth},
      {"Split", {1, 2, many}, split_rule},
      {"Squeeze", {1, 2}, squeeze_rule},
      {"Tile", {2}, tile_rule},
      {"Transpose", {1}, transpose_rule},
      {"Trilu", {1, 2}, trilu},
      {"Unsqueeze", {1, 2}, unsqueeze_rule},
  };
}

}  // namespace spool::detail::onnx::importing
