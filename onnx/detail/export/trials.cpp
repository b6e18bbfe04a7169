#include <spool/core/random.h>
#include <spool/onnx/detail/export/trials.h>
#include <spool/ops/binary.h>
#include <spool/ops/random/random.h>

#include <algorithm>

namespace spool::detail::exporting {
namespace {

constexpr int sizes_per_axis = 6;
// Far sizes go on until one is this large, or a call would make this many elements in all.
constexpr int64_t far_enough = 512;
constexpr double most_elements = 1 << 24;

// Near and far, odd and even, and the multiples that a network with patches needs. There is no 1,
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

Trial run_trial(const ListFunction& f, const Inputs& arguments, std::string sizes) {
  Generator generator(trial_seed);
  const UseGenerator own_numbers(generator);
  return {std::move(sizes), record_call(f, arguments)};
}

double elements_in(const Recording& recording) {
  double count = 0;
  for (const Value& value : recording.values) {
    if (!value.constant.defined()) count += static_cast<double>(value.shape.numel());
  }
  return count;
}

struct Point {
  std::vector<int64_t> sizes;
  Trial trial;
};

// Calls f at one point after another, from the examples on.
class Walk {
 public:
  Walk(const ListFunction& f, const Examples& examples) : f_(f), examples_(examples) {
    for (const FreeAxis& axis : examples.axes()) {
      untried_.push_back(sizes_to_try(axis.example, sizes_.size()));
      sizes_.push_back(axis.example);
    }
    failures.resize(sizes_.size());
    visit(sizes_);
    for (int round = 0; round < sizes_per_axis; ++round) {
      for (size_t axis = 0; axis < sizes_.size(); ++axis) move(axis);
      for (size_t axis = 0; round == 0 && axis < sizes_.size(); ++axis) look_far(axis);
    }
  }

  std::vector<Point> points;
  std::vector<std::string> failures;  ///< for each axis, the first that a size of it met

 private:
  void visit(const std::vector<int64_t>& sizes) {
    points.push_back({sizes, run_trial(f_, examples_.at(sizes), examples_.describe(sizes))});
  }

  // Gives f's error, if it throws one.
  std::optional<std::string> try_size(size_t axis, int64_t size) {
    std::vector<int64_t> sizes = sizes_;
    sizes[axis] = size;
    try {
      visit(sizes);
      return {};
    } catch (const Refusal&) {
      throw;
    } catch (const std::exception& error) {
      return fmt::format("At {}: {}", examples_.describe(sizes), error.what());
    }
  }

  // To the next size at which f runs.
  void move(size_t axis) {
    while (!untried_[axis].empty()) {
      const int64_t size = untried_[axis].front();
      untried_[axis].erase(untried_[axis].begin());
      const std::optional<std::string> failure = try_size(axis, size);
      if (!failure) {
        sizes_[axis] = size;
        return;
      }
      if (failures[axis].empty()) failures[axis] = *failure;
    }
  }

  // A limit in f, as in min(s, 64), shows only beyond it. Two sizes side by side show a divisor.
  void look_far(size_t axis) {
    double cost = elements_in(points.front().trial.recording), growth = 4;
    int64_t size = examples_.axes()[axis].example;
    for (int side = 1; size < far_enough && cost * growth < most_elements; side = -side) {
      size *= 4;
      if (try_size(axis, size)) return;
      const double last = std::exchange(cost, elements_in(points.back().trial.recording));
      growth = std::max(cost / std::max(last, 1.0), 4.0);
      try_size(axis, size + side);
    }
  }

  const ListFunction& f_;
  const Examples& examples_;
  std::vector<int64_t> sizes_;
  std::vector<std::vector<int64_t>> untried_;
};

// An example that is all zeros would hide most mistakes. Nothing, if f throws at other values.
std::optional<Trial> try_other_values(const ListFunction& f, Inputs examples) {
  Generator generator(trial_seed + 1);
  const UseGenerator own_numbers(generator);
  for (Tensor& x : examples) {
    if (is_floating(x.dtype())) x = x + rand_like(x) / 2;
  }
  try {
    return run_trial(f, examples, "the examples' sizes, with other values");
  } catch (const std::exception&) {
    return {};
  }
}

// The largest group that ran the same ops. A few may differ for no fault, as where a size lets an
// op take a shortcut, and the comparison will tell.
std::vector<const Point*> majority(const std::vector<const Point*>& points) {
  std::vector<const Point*> largest;
  for (const Point* leader : points) {
    std::vector<const Point*> group;
    std::ranges::copy_if(points, std::back_inserter(group), [&](const Point* other) {
      return !find_difference(leader->trial.recording, other->trial.recording);
    });
    if (group.size() > largest.size()) largest = std::move(group);
  }
  return largest;
}

bool varies(const std::vector<const Point*>& points, size_t axis) {
  return std::ranges::any_of(
      points, [&](const Point* point) { return point->sizes[axis] != points[0]->sizes[axis]; });
}

}  // namespace

void require_same_ops(const Trial& a, const Trial& b) {
  if (const Step* step = find_difference(a.recording, b.recording)) {
    throw Refusal(*step, fmt::format("is where the ops at {} part from those at {}. A loop or a "
                                     "branch that follows a free axis cannot be exported.",
                                     a.sizes, b.sizes));
  }
}

Trials run_trials(const ListFunction& f, const Inputs& given, const AxisNames& names) {
  const Examples examples(given, names);
  const size_t axes = examples.axes().size();
  const Walk walk(f, examples);
  const std::vector<Point>& points = walk.points;

  // The last move of each axis is kept for the comparison.
  std::vector<const Point*> usable;
  for (size_t i = 0; i + axes < points.size(); ++i) {
    if (std::ranges::count(points[i].sizes, 1) == 0) usable.push_back(&points[i]);
  }
  const std::vector<const Point*> group = majority(usable);
  for (size_t axis = 0; axis < axes; ++axis) {
    if (varies(group, axis)) continue;
    for (const Point* other : usable) require_same_ops(group[0]->trial, other->trial);
    // An axis may be stuck because a later one is.
    size_t cause = axis;
    while (cause < axes && walk.failures[cause].empty()) ++cause;
    if (cause == axes) cause = axis;
    throw ShapeError(
        "onnx::save: {} is free, but the function runs at too few of its sizes. An axis whose name "
        "in free_axes is \"\" stays fixed.\n{}",
        examples.axes()[cause].name, walk.failures[cause]);
  }

  Trials trials;
  for (const Point& point : points) {
    const bool is_recorded = std::ranges::count(group, &point) != 0;
    if (is_recorded) trials.recorded.push_back(point.trial);
    if (!is_recorded || &point == points.data()) trials.checks.push_back(point.trial);
  }
  if (const std::optional<Trial> shaken = try_other_values(f, given))
    trials.checks.push_back(*shaken);
  return trials;
}

}  // namespace spool::detail::exporting
