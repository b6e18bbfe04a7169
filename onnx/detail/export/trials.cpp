#include <spool/core/random.h>
#include <spool/onnx/detail/export/trials.h>

#include <fmt/ranges.h>

#include <algorithm>

namespace spool::detail::exporting {
namespace {

constexpr int sizes_per_axis = 6;
constexpr int64_t farthest = int64_t{1} << 27;
// Far sizes end where a call takes this much more work than sixteen at the examples' sizes.
constexpr int64_t spare_work = 1 << 16;

// Odd and even, and the multiples that a network with patches needs. There is no 1,
// at which an axis broadcasts or is squeezed away. Each axis starts at another `turn`, so that they
// are not all large at once.
std::vector<int64_t> sizes_to_try(int64_t e, size_t turn) {
  std::vector<int64_t> wishes = {e + 1, 2,     2 * e, 3,      e + 2, 2 * e + 13, e - 1, e / 2, 5,
                                 e - 2, e + 4, e + 8, e + 16, 3 * e, e - 3,      e / 4, 4 * e};
  std::ranges::rotate(wishes.begin(), wishes.begin() + static_cast<int>(turn % 3),
                      wishes.begin() + 3);
  std::vector<int64_t> sizes;
  for (const int64_t size : wishes) {
    if (size > 1 && size != e && std::ranges::count(sizes, size) == 0) sizes.push_back(size);
  }
  return sizes;
}

// Eight from each power of two to the next, and one on either side of each power.
std::vector<int64_t> far_sizes(int64_t largest) {
  std::vector<int64_t> sizes;
  for (int64_t power = Trials::every_size_up_to; power < farthest; power *= 2) {
    sizes.push_back(power + 1);
    for (int64_t eighths = 9; eighths < 16; ++eighths) sizes.push_back(power / 8 * eighths);
    sizes.insert(sizes.end(), {2 * power - 1, 2 * power});
  }
  if (std::erase_if(sizes, [&](int64_t size) { return size > largest; }) > 0)
    sizes.push_back(largest);
  return sizes;
}

// The steps that do more than move elements about. Only between calls that agree in these does
// a comparison on a few values show that they agree on all.
std::vector<const Step*> arithmetic_of(const Recording& recording) {
  static const std::set<std::string_view> moves = {
      "Accumulate", "Clone",   "Concat",  "Contiguous", "Detach", "Expand", "ExpandDims",
      "Flip",       "Permute", "Reshape", "Roll",       "Select", "Slice",  "Split",
      "Squeeze",    "SumTo",   "Tile",    "WithLod",    "full",   "pad",    "pad_with_itself"};
  std::vector<const Step*> steps;
  for (const Step& step : recording.steps) {
    if (!moves.contains(step.settings.op)) steps.push_back(&step);
  }
  return steps;
}

bool has_a_one(const Sizes& sizes) { return std::ranges::count(sizes, 1) > 0; }

Sizes moved(Sizes sizes, size_t axis, int64_t size) {
  sizes[axis] = size;
  return sizes;
}

}  // namespace

struct Trials::Point {
  Sizes sizes;
  Trial trial;
};

Trial Trials::run(const Sizes& sizes, const Tracing& options) {
  Generator generator(trial_seed);
  const UseGenerator own_numbers(generator);
  return {examples.describe(sizes), recorder_.record([&] { return examples.at(sizes); }, options)};
}

// From the examples on, each axis in turn moves to the next size at which f runs. For each, it
// notes the first error that it has met.
std::vector<Trials::Point> Trials::walk(std::vector<std::string>& failures) {
  Sizes sizes;
  std::vector<std::vector<int64_t>> untried;
  for (const FreeAxis& axis : examples.axes()) {
    untried.push_back(sizes_to_try(axis.example, sizes.size()));
    sizes.push_back(axis.example);
    if (axis.example > largest_size_)
      throw ValueError("onnx::save: {} is {} in the examples, but largest_size is {}", axis.name,
                       axis.example, largest_size_);
    std::erase_if(untried.back(), [&](int64_t size) { return size > largest_size_; });
  }
  run(sizes, {.computes_what_is_kept = true});  // the second call shows what the first has kept
  std::vector<Point> points = {{sizes, run(sizes, {.computes_what_is_kept = true})}};
  for (size_t turn = 0; turn < sizes_per_axis * sizes.size(); ++turn) {
    const size_t axis = turn % sizes.size();
    for (bool has_moved = false; !has_moved && !untried[axis].empty();) {
      const Sizes next = moved(sizes, axis, untried[axis].front());
      untried[axis].erase(untried[axis].begin());
      try {
        points.push_back({next, run(next)});
        sizes = next;
        has_moved = true;
      } catch (const Refusal&) {
        throw;
      } catch (const std::exception& error) {
        if (failures[axis].empty())
          failures[axis] = fmt::format("At {}: {}", examples.describe(next), error.what());
      }
    }
  }
  return points;
}

Trials::Trials(const ListFunction& f, const Inputs& given, const AxisNames& names,
               int64_t largest_size)
    : examples(given, names), recorder_(f), largest_size_(largest_size) {
  const size_t axes = examples.axes().size();
  std::vector<std::string> failures(axes);
  const std::vector<Point> points = walk(failures);
  const int64_t most_work = spare_work + 16 * recorder_.work();

  // The largest group that ran the same ops. A few may differ for no fault, as where a size lets an
  // op take a shortcut, and the comparison will tell.
  std::vector<const Point*> group;
  for (const Point& leader : points) {
    std::vector<const Point*> alike;
    for (const Point& point : points) {
      if (!has_a_one(point.sizes) &&
          !find_difference(leader.trial.recording, point.trial.recording))
        alike.push_back(&point);
    }
    if (alike.size() > group.size()) group = std::move(alike);
  }
  for (const Point* point : group) recorded.push_back(point->trial);
  for (size_t axis = 0; axis < axes; ++axis) {
    const auto differs = [&](const Point* x) { return x->sizes[axis] != group[0]->sizes[axis]; };
    if (std::ranges::any_of(group, differs)) continue;
    for (const Point& other : points) {
      if (!has_a_one(other.sizes)) require_same_ops(other.sizes);
    }
    // An axis may be stuck because a later one is.
    size_t cause = axis;
    while (cause < axes && failures[cause].empty()) ++cause;
    if (cause == axes) cause = axis;
    throw ShapeError(
        "onnx::save: {} is free, but the function runs at too few of its sizes. An axis whose name "
        "in free_axes is \"\" stays fixed.\n{}",
        examples.axes()[cause].name, failures[cause]);
  }

  base_ = group[0]->sizes;
  for (const Point& point : points) {
    if (&point == &points.front() || &point == &points.back() ||
        std::ranges::count(group, &point) == 0)
      doubt(point.sizes, point.trial.recording);
  }
  near = recorded.size();
  if (axes > 1) try_sizes(Sizes(axes, 1));
  for (size_t axis = 0; axis < axes; ++axis) {
    try_sizes(moved(base_, axis, 1));
    try {
      for (const int64_t size : far_sizes(largest_size_))
        try_sizes(moved(base_, axis, size), most_work);
    } catch (const TooMuchWork&) {  // NOLINT(bugprone-empty-catch): the larger ones take more yet
    }
    for (size_t other = 0; other < axis; ++other) try_pairs(axis, other, most_work);
  }
}

void Trials::try_pairs(size_t axis, size_t other, int64_t most_work) {
  constexpr std::array<int64_t, 8> grid = {2, 3, 7, 16, 40, 129, 384, 1024};
  for (const int64_t first : grid) {
    try {
      for (const int64_t second : grid) {
        if (std::max(first, second) <= largest_size_)
          try_sizes(moved(moved(base_, axis, first), other, second), most_work);
      }
    } catch (const TooMuchWork&) {  // NOLINT(bugprone-empty-catch): the larger ones take more yet
    }
  }
}

void Trials::sweep(int part) {
  for (size_t axis = 0; axis < base_.size(); ++axis) {
    for (int64_t size = 2 + part; size <= std::min(every_size_up_to, largest_size_); size += parts)
      try_sizes(moved(base_, axis, size));
  }
}

void Trials::try_sizes(const Sizes& sizes, int64_t most_work) try {
  Trial trial = run(sizes, {.has_lines = false, .most_work = most_work});
  const bool differs = find_difference(recorded[0].recording, trial.recording) != nullptr;
  if (differs || has_a_one(sizes)) doubt(sizes, trial.recording);
  if (!differs) recorded.push_back(std::move(trial));
} catch (const Refusal&) {
  throw;
} catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): f has no result to be held to
}

void Trials::doubt(const Sizes& sizes, const Recording& recording) {
  if (!doubted_.insert(sizes).second) return;
  Doubt& own = doubts.emplace_back(Doubt{sizes, 0, {}});
  for (const Value& value : recording.values) {
    if (!value.constant.defined()) own.elements += static_cast<double>(value.shape.numel());
  }
  if (!find_difference(recorded[0].recording, recording)) return;
  const auto op_of = [](const Step* step) { return step->settings.op; };
  if (!std::ranges::equal(arithmetic_of(recording), arithmetic_of(recorded[0].recording), {}, op_of,
                          op_of))
    require_same_ops(sizes);
  for (const Step& step : recording.steps)
    own.ops += fmt::format("{}{}", step.settings.op, step.inputs);
}

void Trials::require_same_ops(const Sizes& sizes) {
  const Trial other = run(sizes);
  if (const Step* step = find_difference(recorded[0].recording, other.recording)) {
    throw Refusal(*step, fmt::format("is where the ops at {} part from those at {}. A loop or a "
                                     "branch that follows a free axis cannot be exported.",
                                     recorded[0].sizes, other.sizes));
  }
}

}  // namespace spool::detail::exporting
