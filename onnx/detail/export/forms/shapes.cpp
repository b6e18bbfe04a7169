#include <spool/onnx/detail/export/forms.h>
#include <spool/onnx/detail/export/ragged.h>
#include <spool/ops/shapes/joins.h>

#include <algorithm>
#include <numeric>

namespace spool::detail::exporting {
namespace {

// The axis that a setting names, of the first input.
int axis_in(const Call& call, size_t setting = 0) {
  const int axis = static_cast<int>(call.whole(setting));
  return axis < 0 ? axis + call.rank(0) : axis;
}

// Broadcasts to a shape of `rank`. Axes of size 1 in front of those go.
Term spread(const Term& x, int x_rank, const Term& shape, int rank) {
  Ints extra(std::max(x_rank - rank, 0));
  std::iota(extra.begin(), extra.end(), 0);
  return node("Expand", {squeezed(x, extra), shape});
}

Term with_size(const Term& x, int axis, const Part& size) {
  return joined(
      {shape_of(x, 0, axis), list_of({beside(typed(x, DType::i64), size)}), shape_of(x, axis + 1)});
}

// One size may be left for the runtime to work out, which holds at any size of the input.
Term reshape_form(Call& call) {
  Ints shape(call.settings(), -1);
  for (size_t i = 0; i < shape.size(); ++i) {
    if (call.is_fixed(i)) shape[i] = call.whole(i);
  }
  bool may_leave = std::ranges::count(shape, 0) == 0;  // beside a 0, any size would fit
  if (std::ranges::count(shape, -1) <= (may_leave ? 1 : 0)) return reshaped(call.in(0), shape);
  for (size_t i = 0; i < shape.size(); ++i) may_leave &= !call.is_fixed(i) || shape[i] >= 0;
  std::vector<Part> sizes;
  for (size_t i = 0; i < shape.size(); ++i) {
    const bool is_left = !call.try_number(i) && std::exchange(may_leave, false);
    sizes.push_back(is_left ? Part(-1) : call.number(i));
  }
  return reshaped(call.in(0), list_of(sizes));
}

// Settings: the axis, and from `first` on the start, the stop and the step.
Term range_of(Call& call, const Term& x, size_t first) {
  const auto bound = [&](size_t i) { return list_of({call.number(first + i)}); };
  return node("Slice", {x, bound(1), bound(2), Ints{call.whole(first)}, bound(3)});
}

Term flip_form(Call& call) {
  const Ints axes = call.wholes(0), backwards(axes.size(), -1);
  if (axes.empty()) return call.in(0);
  return node("Slice", {call.in(0), backwards, Ints(axes.size(), -to_end), axes, backwards});
}

Term roll_form(Call& call) {
  const Term x = call.in(0), size = size_of(x, axis_in(call));
  return taken(x, node("Mod", {up_to(size) - call.number(1), size}), axis_in(call));
}

// Settings: the axis, the counts before and after, and the value or the mode.
Term pad_form(Call& call) {
  const Term x = call.in(0), before = call.number(1), after = call.number(2);
  const int axis = axis_in(call);
  if (call.op() == "pad") {
    std::vector<Part> counts(size_t{2} * call.rank(0), 0);
    counts[axis] = before;
    counts[axis + call.rank(0)] = after;
    return node("Pad", {numeric(x), list_of(counts), numeric(call.number(3, x.dtype))});
  }
  const Term size = size_of(x, axis), last = size - 1;
  const Term places = up_to(size + before + after) - before;
  const auto mode = static_cast<PadMode>(call.whole(3));
  if (mode == PadMode::circular) return taken(x, node("Mod", {places, size}), axis);
  if (mode == PadMode::replicate) return taken(x, node("Clip", {places, 0, last}), axis);
  return taken(x, last - node("Abs", {last - node("Abs", {places})}), axis);
}

Term tile_form(Call& call) {
  std::vector<Part> copies(call.rank(0), 1);
  copies[axis_in(call)] = call.number(1);
  return node("Tile", {call.in(0), list_of(copies)});
}

Term concat_form(Call& call) {
  std::vector<Part> parts;
  parts.reserve(call.inputs());
  for (size_t i = 0; i < call.inputs(); ++i) parts.emplace_back(call.in(i, call.dtype()));
  return joined(parts, call.whole(0));
}

std::vector<Term> split_form(Call& call) {
  const Term x = call.in(0);
  std::vector<Part> sizes;
  Term rest = size_of(x, call.whole(0));
  size_t open = 0;  // the last size that changes, which is what the others leave
  for (size_t i = 1; i < call.settings(); ++i) open = call.is_fixed(i) ? open : i;
  for (size_t i = 1; i < call.settings(); ++i) {
    sizes.emplace_back(i == open ? rest : call.number(i));
    if (i != open) rest = rest - sizes.back();
  }
  if (open != 0) sizes[open - 1] = rest;
  return nodes("Split", {x, open == 0 ? call.numbers(1) : list_of(sizes)}, call.outputs(),
               {{"axis", call.whole(0)}});
}

// Writes `values` where a list of indices points along one axis.
Term placed(const Term& x, const Term& indices, const Term& values, int axis, int rank,
            std::string reduction) {
  const Term list = reshaped(as(indices, DType::i64), Ints{-1});
  const Term shape = with_size(x, axis, size_of(list, 0));
  return scattered(x, node("Expand", {along(list, axis, rank), shape}),
                   node("Expand", {as(values, x.dtype), shape}), std::move(reduction), axis);
}

Term places_in(const Term& x) {
  return reshaped(up_to(size_of(reshaped(x, Ints{-1}), 0)), shape_of(x));
}

// The first input, with the second at some of its places_in(), which have `rank` axes.
Term with_values_at(Call& call, const Term& places, int rank) {
  const Term x = call.in(0), flat = reshaped(x, Ints{-1});
  const Term values = spread(call.in(1, x.dtype), call.rank(1), shape_of(places), rank);
  return reshaped(scattered(flat, reshaped(places, Ints{-1}), reshaped(values, Ints{-1}), "none"),
                  shape_of(x));
}

// Cuts the elements' own numbers as the subscripts say, which shows where the values go.
Term put_form(Call& call) {
  constexpr size_t settings_per_cut = 5;
  constexpr int64_t index = 0, range = 1;
  Term places = places_in(call.in(0));
  int rank = call.rank(0);
  for (size_t i = 0; i < call.settings(); i += settings_per_cut) {
    const int64_t kind = call.whole(i), axis = call.whole(i + 1);
    if (kind == index) {
      places = taken(places, call.number(i + 2), axis);
      --rank;
    } else if (kind == range) {
      places = range_of(call, places, i + 1);
    } else {
      places = unsqueezed(places, {axis});
      ++rank;
    }
  }
  return with_values_at(call, places, rank);
}

Term scatter_form(Call& call) {
  const Term x = call.in(0), indices = call.in(1, DType::i64);
  Term values = call.in(2, x.dtype);
  if (call.rank(2) == call.rank(1)) {  // they may be larger than the indices
    values = node("Slice", {values, Ints(call.rank(1), 0), shape_of(indices)});
  }
  return scattered(x, indices, node("Expand", {values, shape_of(indices)}),
                   call.op() == "Scatter" ? "none" : "add", call.whole(0));
}

// True on the main diagonal.
Term diagonal_mask(const Term& rows, const Term& columns) {
  return is_equal(column(up_to(rows), 2), up_to(columns));
}

Term diagonal_form(Call& call) {
  const Term x = call.in(0), rows = size_of(x, -2), columns = size_of(x, -1);
  const Term flat = reshaped(x, joined({shape_of(x, 0, -2), list_of({rows * columns})}));
  return taken(flat, up_to(node("Min", {rows, columns})) * (columns + 1), -1);
}

Term undiagonal_form(Call& call) {
  const Term rows = call.number(call.settings() - 2), columns = call.number(call.settings() - 1);
  const Term x = call.in(0);
  const Term rest = filled(with_size(x, call.rank(0) - 1, rows - size_of(x, -1)), 0, x.dtype);
  const Term each_row = joined({x, rest}, -1);
  return choice(diagonal_mask(rows, columns), unsqueezed(each_row, {-1}), 0);
}

Term arange_form(Call& call) {
  const bool is_real = call.is_real(0) || call.is_real(1) || call.is_real(2);
  const DType dtype = is_real ? DType::f64 : DType::i64;
  return node("Range", {call.number(0, dtype), call.number(1, dtype), call.number(2, dtype)});
}

Term linspace_form(Call& call) {
  const Term start = call.number(0, DType::f64), count = call.number(2);
  const Term gaps = as(node("Max", {count - 1, 1}), DType::f64);
  return start + as(up_to(count), DType::f64) * (call.number(1, DType::f64) - start) / gaps;
}

Term draw_form(Call& call) {
  return node(call.op() == "rand" ? "RandomUniformLike" : "RandomNormalLike",
              {filled(call.numbers(0), 0, call.dtype())});
}

}  // namespace

std::vector<Form> shape_forms() {
  return {
      {{"Expand", "full"},
       [](Call& call) { return node("Expand", {call.in(0), call.numbers(0)}); }},
      {{"Assign"},
       [](Call& call) {
         return spread(call.in(1), call.rank(1), shape_of(call.in(0)), call.rank(0));
       }},
      {{"ExpandDims"}, [](Call& call) { return unsqueezed(call.in(0), call.wholes(0)); }},
      {{"Squeeze"}, [](Call& call) { return squeezed(call.in(0), call.wholes(0)); }},
      {{"Reshape"}, reshape_form},
      {{"Permute"},
       [](Call& call) {
         Ints order(call.settings());
         for (size_t i = 0; i < order.size(); ++i) order[i] = axis_in(call, i);
         return order.empty() ? call.in(0) : node("Transpose", {call.in(0)}, {{"perm", order}});
       }},
      {{"Flip"}, flip_form},
      {{"Roll"}, roll_form},
      {{"pad", "pad_with_itself"}, pad_form},
      {{"Tile"}, tile_form},
      {{"Concat"}, concat_form},
      {{"Split"}, split_form},

      {{"Slice"}, [](Call& call) { return range_of(call, call.in(0), 0); }},
      {{"Select"}, [](Call& call) { return taken(call.in(0), call.number(1), call.whole(0)); }},
      {{"Places"}, [](Call& call) { return places_in(call.in(0)); }},
      {{"Place"}, [](Call& call) { return with_values_at(call, call.in(2), call.rank(2)); }},
      {{"Put"}, put_form},
      {{"Embedding"}, [](Call& call) { return taken(call.in(0), call.in(1)); }},
      {{"IndexSelect"},
       [](Call& call) {
         const Term indices = call.rank(1) == 0 ? unsqueezed(call.in(1), {0}) : call.in(1);
         return taken(call.in(0), indices, call.whole(0));
       }},
      {{"IndexAdd"},
       [](Call& call) {
         return placed(call.in(0), call.in(1), call.in(2), axis_in(call), call.rank(0), "add");
       }},
      {{"Gather"},
       [](Call& call) {
         return node("GatherElements", {call.in(0), call.in(1, DType::i64)},
                     {{"axis", call.whole(0)}});
       }},
      {{"Scatter", "ScatterAdd"}, scatter_form},

      {{"Tril", "Triu"},
       [](Call& call) {
         // Runtimes have Trilu for few dtypes.
         const Term x = call.in(0), rows = column(up_to(size_of(x, -2)), 2);
         const Term diagonal = up_to(size_of(x, -1)) - rows;
         const Term k = call.number(0);
         return choice(call.op() == "Tril" ? diagonal > k : diagonal < k, 0, x);
       }},
      {{"Diagonal"}, diagonal_form},
      {{"Undiagonal"}, undiagonal_form},

      {{"arange"}, arange_form},
      {{"linspace"}, linspace_form},
      {{"eye"}, [](Call& call) { return diagonal_mask(call.number(0), call.number(1)); }},
      {{"one_hot"},
       [](Call& call) {
         return is_equal(unsqueezed(call.in(0, DType::i64), {-1}), up_to(call.number(0)));
       }},
      {{"rand", "randn"}, draw_form},
  };
}

}  // namespace spool::detail::exporting
