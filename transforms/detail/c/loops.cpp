// Each primitive as loops of C.
#include <spool/core/detail/merge_axes.h>
#include <spool/core/graph/attributes.h>
#include <spool/transforms/detail/c/loops.h>
#include <spool/transforms/detail/c/text.h>

#include <fmt/ranges.h>

#include <cmath>

namespace spool::detail::c {
namespace {

using namespace kernels;

// Nested loops over a shape, to which some arrays are broadcast.
class Nest {
 public:
  Nest(const Shape& shape, const AxisOrder& order, const std::vector<Array>& arrays,
       char letter = 'i')
      : letter_(letter) {
    for (const int axis : order) {
      Axis& added = axes_.emplace_back(Axis{shape[axis]});
      for (const Array& x : arrays) {
        const int own = axis - (shape.rank() - x.rank());
        added.strides.push_back(own >= 0 && x.size(own) != 1 ? x.stride(own) : 0);
      }
    }
    merge_axes(axes_, [](const Axis& outer, const Axis& inner) {
      return std::ranges::equal(outer.strides, inner.strides, {}, {},
                                [&](int64_t stride) { return stride * inner.size; });
    });
  }
  /// Over the first array.
  explicit Nest(const std::vector<Array>& arrays)
      : Nest(arrays[0].shape(), arrays[0].memory_order(), arrays) {}

  std::string index(size_t array) const {
    std::string text;
    for (size_t depth = 0; depth < axes_.size(); ++depth) {
      const int64_t stride = axes_[depth].strides[array];
      if (stride == 0) continue;
      text += fmt::format("{}{}{}",
                          stride < 0     ? (text.empty() ? "-" : " - ")
                          : text.empty() ? ""
                                         : " + ",
                          letter_, depth);
      if (std::abs(stride) != 1) text += fmt::format(" * {}", std::abs(stride));
    }
    return text.empty() ? "0" : text;
  }

  std::string around(std::string lines) const {
    for (size_t depth = axes_.size(); depth-- > 0;)
      lines = loop(fmt::format("{}{}", letter_, depth), axes_[depth].size, lines);
    return lines;
  }

  static std::string loop(std::string_view counter, int64_t count, std::string_view lines) {
    return fmt::format("for (long {0} = 0; {0} < {1}; ++{0}) {{\n{2}}}\n", counter, count, lines);
  }

  /// Takes the innermost loop away if the first array stands still along it, and returns its count.
  /// Its counter is then the caller's to declare.
  std::pair<std::string, int64_t> take_long_reduction(std::string_view term) {
    if (axes_.empty() || axes_.back().strides[0] != 0 || axes_.back().size < 16 ||
        term.find(fmt::format("i{}", axes_.size() - 1)) == std::string::npos)
      return {};
    const int64_t count = axes_.back().size;
    axes_.pop_back();
    return {fmt::format("i{}", axes_.size()), count};
  }

 private:
  struct Axis {
    int64_t size = 1;
    Extents strides = {};
  };

  char letter_;  // of its counters
  SmallVector<Axis, 4> axes_;
};

// `x` without an axis, along which the caller steps by itself.
Array starts_along(const Array& x, int axis, const Shape& shape) {
  Strides strides = x.strides();
  strides[axis] = 0;
  return x.view(shape, strides);
}

Array starts_of_rows(const Array& x, int axis = -1) {
  axis = axis < 0 ? x.rank() + axis : axis;
  return starts_along(x, axis, x.shape().with_size(axis, 1));
}

class LoopPrinter {
 public:
  LoopPrinter(const graph::Step& step, const Instruction& next, const Addresses& addresses)
      : step_(step),
        in_(step.inputs.begin(), step.inputs.end()),
        next_(next),
        addresses_(addresses) {
    for (const Array& x : step.outputs) pointer(x);
  }

  Loops finish(std::string body) {
    Loops loops{std::move(body), {}, step_.outputs.empty()};
    for (const auto& [name, address, x] : pointers_) {
      const auto shares_storage = [&, &own = x](const Array& other) {
        return &other.storage() == &own.storage();
      };
      const bool is_written = std::ranges::any_of(step_.outputs, shares_storage);
      const bool is_apart =
          !is_written || std::ranges::count_if(pointers_, shares_storage, &Pointer::array) == 1;
      loops.parameters.emplace_back(
          fmt::format("{}{}* {}{}", is_written ? "" : "const ", type_of(x.dtype()),
                      is_apart ? "$APART " : "", name),
          address);
    }
    loops.parameters.insert(loops.parameters.end(), counts_.begin(), counts_.end());
    return loops;
  }

  std::string print(const Copy& /*copy*/) {
    const Nest nest({out(), in_[0]});
    return nest.around(
        fmt::format("{} = {};\n", at(out(), nest.index(0)),
                    converted(value(in_[0], nest.index(1)), in_[0].dtype(), out().dtype())));
  }

  std::string print(const Map& map) {
    const Nest nest(with_out(in_));
    std::string lines;
    const std::string result =
        print_formula(map.formula, values(nest), in_[0].dtype(), out().dtype(), lines);
    return nest.around(fmt::format("{}{} = {};\n", lines, at(out(), nest.index(0)), result));
  }

  // Along memory it keeps eight totals, which is a vector.
  std::string print(const Reduce& reduce) {
    const DType dtype = out().dtype();
    const Nest all({out()});
    std::string start =
        all.around(fmt::format("{} = {};\n", at(out(), all.index(0)), identity_of(reduce.reducer)));
    if (reduce.shape.numel() == 0) return start;
    if (dtype == DType::f32 && reduce.reducer <= Reducer::chain &&
        reduce.shape.numel() > 2048 * out().numel())
      return print_long_sum(reduce);
    Nest nest(reduce.shape, reduce.order, with_out(in_));
    const std::string total = at(out(), nest.index(0)),
                      term = term_of(reduce.reducer, values(nest));
    const auto [counter, count] = nest.take_long_reduction(term);
    if (count == 0) return start + nest.around(take_in(reduce.reducer, total, term));
    const auto some = [&, &name = counter](std::string_view first, int64_t lanes) {
      return Nest::loop("lane", lanes,
                        fmt::format("const long {} = {} + lane;\n{}", name, first,
                                    take_in(reduce.reducer, "parts[lane]", term)));
    };
    return start +
           nest.around(fmt::format("{} parts[8];\n", type_of(dtype)) +
                       Nest::loop("lane", 8,
                                  fmt::format("parts[lane] = {};\n", identity_of(reduce.reducer))) +
                       Nest::loop("turn", count / 8, some("turn * 8", 8)) +
                       (count % 8 == 0 ? "" : some(std::to_string(count / 8 * 8), count % 8)) +
                       Nest::loop("lane", 8, take_in(reduce.reducer, total, "parts[lane]")));
  }

  std::string print(const ArgReduce& search) {
    const Array& x = in_[0];
    const Nest nest({out(), x.select(search.axis, 0)});
    return nest.around(fmt::format(
        "const {}* line = &{};\nlong best = 0;\n{}{} = best;\n", type_of(x.dtype()),
        at(x, nest.index(1)),
        Nest::loop(
            "j", x.size(search.axis),
            fmt::format("const {0} old = line[best * {1}], now = line[j * {1}];\n"
                        "if (!$is_nan_{3}(old) && !(now {2} old)) best = j;\n",
                        type_of(x.dtype()), x.stride(search.axis),
                        search.max_or_min == Reducer::max ? "<=" : ">=", suffix_of(x.dtype()))),
        at(out(), nest.index(0))));
  }

  std::string print(const SegmentReduce& reduce) {
    const int64_t segments = out().size(0), width = out().numel() / segments;
    const std::string total = at(out(), fmt::format("i * {} + j", width));
    return fmt::format("static const int32_t offsets[] = {{{}}};\n",
                       fmt::join(reduce.offsets, ", ")) +
           Nest::loop("i", segments,
                      Nest::loop("j", width,
                                 fmt::format("{} = {};\n", total, identity_of(reduce.reducer))) +
                          fmt::format(
                              "for (long row = offsets[i]; row < offsets[i + 1]; ++row) {{\n{}}}\n",
                              Nest::loop("j", width,
                                         take_in(reduce.reducer, total,
                                                 at(in_[0], fmt::format("row * {} + j", width))))));
  }

  std::string print(const Scan& scan) {
    const Nest nest({starts_of_rows(out(), scan.axis)});
    const int64_t length = out().size(scan.axis);
    const std::string place = fmt::format("{} + {} * {}", nest.index(0),
                                          scan.from_end ? fmt::format("({} - j)", length - 1) : "j",
                                          out().stride(scan.axis));
    const std::string_view type = is_floating(out().dtype()) ? "double" : "uint64_t";
    return nest.around(fmt::format("{} total = 0;\n", type) +
                       Nest::loop("j", length,
                                  fmt::format("{} = ({})(total += ({}){});\n", at(out(), place),
                                              type_of(out().dtype()), type, at(in_[0], place))));
  }

  std::string print(const Sort& sort) {
    const Nest nest({starts_of_rows(out()), starts_of_rows(in_[0])});
    return nest.around(fmt::format("$sort_{}(&{}, {}, &{}, {}, {:d});\n", suffix_of(in_[0].dtype()),
                                   at(out(), nest.index(0)), out().shape()[-1],
                                   at(in_[0], nest.index(1)), in_[0].shape()[-1], sort.descending));
  }

  std::string print(const Search& search) {
    const Nest nest({out(), in_[1], starts_of_rows(in_[0])});
    return nest.around(fmt::format("{} = $count_up_to_{}(&{}, {}, {}, {:d});\n",
                                   at(out(), nest.index(0)), suffix_of(in_[0].dtype()),
                                   at(in_[0], nest.index(2)), in_[0].shape()[-1],
                                   value(in_[1], nest.index(1)), search.with_equal));
  }

  std::string print(const Gather& gather) {
    const Nest nest({out(), starts_along(in_[0], gather.axis, in_[1].shape()), in_[1]});
    return nest.around(
        fmt::format("{} = {};\n", at(out(), nest.index(0)),
                    indexed(in_[0], gather.axis, nest.index(1), value(in_[1], nest.index(2)))));
  }

  std::string print(const Scatter& scatter) {
    const Nest nest(in_[0].shape(), row_major_order(in_[0].rank()),
                    {starts_along(out(), scatter.axis, in_[0].shape()), in_[0], in_[1]});
    const std::string target =
        indexed(out(), scatter.axis, nest.index(0), value(in_[0], nest.index(1)));
    const std::string term = value(in_[1], nest.index(2));
    return nest.around(scatter.adds ? take_in(Reducer::sum, target, term)
                                    : fmt::format("{} = {};\n", target, term));
  }

  std::string print(const Check& check) {
    const Nest nest({without_repeats(in_[0])});
    return nest.around(fmt::format(
               "const int64_t index = {};\nif ((index < 0 || index >= {}){}) return 1;\n",
               value(in_[0], nest.index(0)), check.size,
               check.ignored ? " && index != " + literal(*check.ignored, DType::i64) : "")) +
           "return 0;\n";
  }

  std::string print(const Matmul& product) {
    const Array &a = in_[0], &b = in_[1];
    const auto stack = [](const Array& x) { return starts_of_rows(starts_of_rows(x), -2); };
    const auto row_stride = [](const Array& x) { return x.stride(x.rank() - 2); };
    const Nest nest({stack(out()), stack(a), stack(b)});
    const std::string left = at(a, nest.index(1)), right = at(b, nest.index(2));
    return nest.around(fmt::format(
        "const $product_{0} p = {{{1}, {2}, {3}, {4}, {5}, {6}, {7}, {8:d}, &{9}, &{10}, &{11}, "
        "{12}}};\n$multiply_{0}(&p);\n",
        suffix_of(out().dtype()), a.shape()[-2], a.shape()[-1], b.shape()[-1], row_stride(out()),
        row_stride(a), a.strides().back(), row_stride(b), product.adds, at(out(), nest.index(0)),
        left, right, in_.size() == 3 ? pointer(in_[2]) : "NULL"));
  }

  std::string print(const Ramp& ramp) {
    const DType wide = ramp.is_whole() ? DType::i64 : DType::f64;
    const std::string element =
        fmt::format(fmt::runtime(ramp.is_whole() ? "$plus_i64({}, $times_i64(i, {}))"
                                                 : "({} + (double)i * {})"),
                    literal(ramp.start, wide), literal(ramp.step, wide));
    return fill_with(converted(element, wide, out().dtype()));
  }

  std::string print(const Random& random) {
    const std::string stream = random.forks
                                   ? fmt::format("$random_bits({}, 0), 0, i", place_in_stream())
                                   : place_in_stream() + ", i";
    if (random.distribution == Distribution::normal)
      return fill_with(fmt::format("({})$normal({})", type_of(out().dtype()), stream));
    if (random.distribution == Distribution::uniform)
      return fill_with(
          fmt::format("$uniform_{}($random_bits({}))", suffix_of(out().dtype()), stream));
    const auto low = static_cast<uint64_t>(random.low);
    return fill_with(fmt::format("(int64_t)({}u + $below($random_bits({}), {}u))", low, stream,
                                 static_cast<uint64_t>(random.high) - low));
  }

  std::string print(const DropoutFactors& factors) {
    return fmt::format("const uint64_t seed = $random_bits({}, 0);\n", place_in_stream()) +
           fill_with(fmt::format("$choose_{}($is_kept(seed, {}u + (uint64_t)i, {}u), {}, 0)",
                                 suffix_of(out().dtype()), factors.first, factors.threshold(),
                                 literal(factors.kept(), out().dtype())));
  }

  std::string print(const Shuffle& /*shuffle*/) {
    return Nest::loop(
        "i", out().numel(),
        fmt::format("const uint64_t other = $below($random_bits({}, i), (uint64_t)i + 1);\n{} = "
                    "{};\n{} = i;\n",
                    place_in_stream(), at(out(), "i"), at(out(), "other"), at(out(), "other")));
  }

  std::string print(const AdamStep& adam) {
    const DType dtype = out().dtype();
    std::vector<Array> arrays(step_.outputs.begin(), step_.outputs.end());
    arrays.push_back(in_[0]);
    const Nest nest(arrays);
    const auto element = [&](size_t i) { return at(arrays[i], nest.index(i)); };
    const auto number = [&](double x) { return literal(x, dtype); };
    const std::string count = counting("count", adam.count, std::get<AdamStep>(next_).count);
    const auto unbiasing = [&](double beta) {
      return fmt::format("-expm1{}(({}){} * {})", dtype == DType::f32 ? "f" : "", type_of(dtype),
                         count, number(std::log(beta)));
    };
    std::string lines = fmt::format(
        "const @T slope = {}{};\n", value(in_[0], nest.index(arrays.size() - 1)),
        adam.weight_decay == 0 ? ""
                               : fmt::format(" + {} * {}", number(adam.weight_decay), element(0)));
    lines += fmt::format("{0} = $flushed_@N($fma_@N({1}, slope - {0}, {0}));\n", element(1),
                         number(1 - adam.beta1));
    lines += fmt::format("{0} = $flushed_@N($fma_@N({1} * slope, slope, {2} * {0}));\n", element(2),
                         number(1 - adam.beta2), number(adam.beta2));
    if (arrays.size() == 5)
      lines += fmt::format("{0} = $maximum_@N({0}, {1});\n", element(3), element(2));
    lines += fmt::format("{0} = {0} * {1} - rate * {2} / $fma_@N($root_@N({3}), scale, {4});\n",
                         element(0), number(adam.shrink()), element(1), element(arrays.size() - 2),
                         number(adam.eps));
    const std::string all = fmt::format(
        "const @T rate = {} / {};\nconst @T scale = 1 / $root_@N({});\n{}", number(adam.lr),
        unbiasing(adam.beta1), unbiasing(adam.beta2), nest.around(lines));
    return replaced(replaced(all, "@T", type_of(dtype)), "@N", suffix_of(dtype));
  }

 private:
  struct Pointer {
    std::string name, address;
    Array array;
  };

  const Array& out() const { return step_.outputs[0]; }
  std::vector<Array> with_out(std::vector<Array> arrays) const {
    return arrays.insert(arrays.begin(), out()), arrays;
  }

  // Operands at one address share a parameter.
  std::string pointer(const Array& x) {
    const std::string address = addresses_.address(x);
    const auto known = std::ranges::find(pointers_, address, &Pointer::address);
    if (known != pointers_.end()) return known->name;
    const size_t place = pointers_.size(), results = step_.outputs.size();
    return pointers_
        .emplace_back(Pointer{
            place < results ? fmt::format("y{}", place) : fmt::format("x{}", place - results),
            address, x})
        .name;
  }
  std::string at(const Array& x, std::string_view index) {
    return fmt::format("{}[{}]", pointer(x), index);
  }
  std::string value(const Array& x, std::string_view index) {
    const std::string number = addresses_.number(x);
    return number.empty() ? at(x, index) : number;
  }
  // Of the inputs, which follow the output in the nest.
  std::vector<std::string> values(const Nest& nest) {
    std::vector<std::string> all;
    all.reserve(in_.size());
    for (size_t i = 0; i < in_.size(); ++i) all.push_back(value(in_[i], nest.index(i + 1)));
    return all;
  }
  std::string indexed(const Array& x, int axis, std::string_view start, std::string_view index) {
    return at(x, fmt::format("{} + {} * {}", start, index, x.stride(axis)));
  }
  std::string fill_with(std::string_view element) {
    return Nest::loop("i", out().numel(), fmt::format("{} = {};\n", at(out(), "i"), element));
  }

  // A parameter that is `now` at the first call, and moves on evenly.
  std::string counting(std::string_view name, uint64_t now, uint64_t next) {
    counts_.emplace_back(fmt::format("uint64_t {}", name),
                         fmt::format("{}u + state->calls * {}u", now, next - now));
    return std::string(name);
  }
  std::string place_in_stream() {
    const RandomState now = graph::random_state_of(step_.instruction).value_or(RandomState());
    return fmt::format(
        "{}u, {}", now.seed,
        counting("counter", now.counter, graph::random_state_of(next_).value_or(now).counter));
  }

  std::string identity_of(Reducer reducer) const {
    return dispatch(out().dtype(),
                    [&]<class T>() { return literal(identity<T>(reducer), dtype_of<T>); });
  }
  std::string term_of(Reducer reducer, const std::vector<std::string>& factors) const {
    std::string none;
    return sums_products(reducer)
               ? print_formula(product_in(reducer), factors, out().dtype(), out().dtype(), none)
               : factors[0];
  }
  std::string take_in(Reducer reducer, const std::string& total, const std::string& term) const {
    const Formula formula = reducer == Reducer::max       ? Formula::maximum
                            : reducer == Reducer::min     ? Formula::minimum
                            : reducer == Reducer::product ? Formula::multiply
                                                          : Formula::add;
    std::string none;
    return fmt::format("{} = {};\n", total,
                       print_formula(formula, {total, term}, out().dtype(), out().dtype(), none));
  }

  // In float64, for one result after another.
  std::string print_long_sum(const Reduce& reduce) {
    Shape summed = reduce.shape;
    for (int axis = 0; axis < summed.rank(); ++axis)
      summed[axis] = out().size(axis) == 1 ? summed[axis] : 1;
    const Nest outer(out().shape(), reduce.order, with_out(in_)),
        inner(summed, reduce.order, in_, 'j');
    std::vector<std::string> factors;
    factors.reserve(in_.size());
    for (size_t i = 0; i < in_.size(); ++i)
      factors.push_back(value(in_[i], outer.index(i + 1) + " + " + inner.index(i)));
    return outer.around(fmt::format(
        "double total = 0;\n{}{} = (float)total;\n",
        inner.around(fmt::format("total += (double){};\n", term_of(reduce.reducer, factors))),
        at(out(), outer.index(0))));
  }

  const graph::Step& step_;
  std::vector<Array> in_;
  const Instruction& next_;
  const Addresses& addresses_;
  std::vector<Pointer> pointers_;
  std::vector<std::pair<std::string, std::string>> counts_;
};

}  // namespace

std::optional<Loops> print_loops(const graph::Step& step, const Instruction& next,
                                 const Addresses& addresses) {
  LoopPrinter printer(step, next, addresses);
  const std::string body = step.instruction.visit([&](const auto& each) {
    if constexpr (requires { printer.print(each); }) return printer.print(each);
    return std::string();
  });
  return body.empty() ? std::nullopt : std::optional(printer.finish(body));
}

}  // namespace spool::detail::c
