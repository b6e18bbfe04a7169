#include <spool/core/random.h>
#include <spool/onnx/detail/export/trials.h>
#include <spool/ops/binary.h>
#include <spool/ops/copies.h>
#include <spool/ops/factories.h>
#include <spool/ops/indexing.h>
#include <spool/ops/random.h>
#include <spool/ops/sequence_edit.h>
#include <spool/ops/sequence_expand.h>

#include <fmt/ranges.h>

#include <algorithm>

namespace spool::detail::exporting {
namespace {

constexpr int sizes_per_axis = 6;
// Far sizes go on until one is this large, or a call would make this many elements in all.
constexpr int64_t far_enough = 512;
constexpr double most_elements = 1 << 24;

struct FreeAxis {
  std::string name;
  int64_t example;
  std::vector<int64_t> untried = {};
  std::string failure = {};  ///< the first that a size of it met
};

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

Tensor list_beside(const Tensor& x, const std::vector<int64_t>& list) {
  return to(from_vector(list), x.device());
}

// 0, 1, ... round and round, so that ids and masks stay valid at any size.
void append_cycle(std::vector<int64_t>& list, int64_t count, int64_t first, int64_t period) {
  for (int64_t i = 0; i < count; ++i) list.push_back(first + i % period);
}

int64_t longest_in(const Lod& lod) {
  const std::vector<int64_t> lengths = lod.lengths().back();
  return lengths.empty() ? 0 : std::ranges::max(lengths);
}

// Makes each sequence that has rows longer or shorter, and not all by the same amount.
Tensor stretched(const Tensor& x, int64_t growth) {
  Lod::Levels lengths = x.lod().lengths();
  std::vector<int64_t> rows;
  for (int64_t i = 0; int64_t& length : lengths.back()) {
    const int64_t changed = length == 0 ? 0 : std::max<int64_t>(length + growth - i % 3, 1);
    append_cycle(rows, changed, x.lod().level(-1)[i++], std::exchange(length, changed));
  }
  return with_lod(index_select(x, 0, list_beside(x, rows)), Lod::from_lengths(std::move(lengths)));
}

// The examples, at any sizes of their free axes.
class Examples {
 public:
  Examples(const Inputs& examples, const AxisNames& names) : examples_(examples) {
    for (size_t i = 0; i < examples.size(); ++i) {
      const Tensor& x = examples[i];
      for (int axis = 0; axis < x.rank(); ++axis) {
        const int64_t size = axis == 0 && !x.lod().empty() ? x.lod().sequences(0) : x.size(axis);
        if (!names[i][axis].empty()) uses_.push_back({i, axis, find_axis(names[i][axis], size)});
      }
      if (x.lod().empty()) continue;
      const auto name =
          fmt::format("the longest sequence of input {}", first_with_lod_of(examples, i));
      uses_.push_back({i, lengths, find_axis(name, longest_in(x.lod()))});
    }
  }

  Inputs at(const std::vector<int64_t>& sizes) const {
    Inputs all = examples_;
    for (const auto& [input, axis, free] : uses_) {
      Tensor& x = all[input];
      const int64_t example = axes[free].example;
      if (sizes[free] == example) continue;
      std::vector<int64_t> picks;
      append_cycle(picks, sizes[free], 0, example);
      if (axis == lengths) {
        x = stretched(x, sizes[free] - example);
      } else if (axis == 0 && !x.lod().empty()) {
        x = select_sequences(x, list_beside(x, picks));
      } else {
        x = index_select(x, axis, list_beside(x, picks));
      }
    }
    return all;
  }

  std::string describe(const std::vector<int64_t>& sizes) const {
    std::vector<std::string> parts;
    parts.reserve(axes.size());
    for (size_t i = 0; i < axes.size(); ++i)
      parts.push_back(fmt::format("{} = {}", axes[i].name, sizes[i]));
    return parts.empty() ? "the examples' sizes" : fmt::to_string(fmt::join(parts, ", "));
  }

  std::vector<FreeAxis> axes;

 private:
  static constexpr int lengths = -1;  // in place of an axis
  struct Use {
    size_t input;
    int axis;
    size_t free;
  };

  size_t find_axis(const std::string& name, int64_t size) {
    if (size == 0)
      throw ShapeError("onnx::save: {} is 0 in the examples, which shows nothing", name);
    const size_t index = std::ranges::find(axes, name, &FreeAxis::name) - axes.begin();
    if (index == axes.size()) axes.push_back({name, size, sizes_to_try(size, index)});
    if (axes[index].example != size) {
      throw ShapeError("onnx::save: the free axis {:?} has the sizes {} and {} in the examples",
                       name, axes[index].example, size);
    }
    return index;
  }

  const Inputs& examples_;
  std::vector<Use> uses_;
};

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
  Walk(const ListFunction& f, Examples& examples) : f_(f), examples_(examples) {
    for (const FreeAxis& axis : examples.axes) sizes_.push_back(axis.example);
    visit(sizes_);
    for (int round = 0; round < sizes_per_axis; ++round) {
      for (size_t axis = 0; axis < sizes_.size(); ++axis) move(axis);
      for (size_t axis = 0; round == 0 && axis < sizes_.size(); ++axis) look_far(axis);
    }
  }

  std::vector<Point> points;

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
  void move(size_t index) {
    FreeAxis& axis = examples_.axes[index];
    while (!axis.untried.empty()) {
      const int64_t size = axis.untried.front();
      axis.untried.erase(axis.untried.begin());
      const std::optional<std::string> failure = try_size(index, size);
      if (!failure) {
        sizes_[index] = size;
        return;
      }
      if (axis.failure.empty()) axis.failure = *failure;
    }
  }

  // A limit in f, as in min(s, 64), shows only beyond it. Two sizes side by side show a divisor.
  void look_far(size_t axis) {
    double cost = elements_in(points.front().trial.recording), growth = 4;
    int64_t size = examples_.axes[axis].example;
    for (int side = 1; size < far_enough && cost * growth < most_elements; side = -side) {
      size *= 4;
      if (try_size(axis, size)) return;
      const double last = std::exchange(cost, elements_in(points.back().trial.recording));
      growth = std::max(cost / std::max(last, 1.0), 4.0);
      try_size(axis, size + side);
    }
  }

  const ListFunction& f_;
  Examples& examples_;
  std::vector<int64_t> sizes_;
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

size_t first_with_lod_of(const Inputs& examples, size_t index) {
  size_t first = 0;
  while (examples[first].lod() != examples[index].lod()) ++first;
  return first;
}

void require_same_ops(const Trial& a, const Trial& b) {
  if (const Step* step = find_difference(a.recording, b.recording)) {
    throw Refusal(*step, fmt::format("is where the ops at {} part from those at {}. A loop or a "
                                     "branch that follows a free axis cannot be exported.",
                                     a.sizes, b.sizes));
  }
}

Trials run_trials(const ListFunction& f, const Inputs& given, const AxisNames& names) {
  Examples examples(given, names);
  const std::vector<Point> points = Walk(f, examples).points;

  // The last move of each axis is kept for the comparison.
  std::vector<const Point*> usable;
  for (size_t i = 0; i + examples.axes.size() < points.size(); ++i) {
    if (std::ranges::count(points[i].sizes, 1) == 0) usable.push_back(&points[i]);
  }
  const std::vector<const Point*> group = majority(usable);
  for (size_t axis = 0; axis < examples.axes.size(); ++axis) {
    if (varies(group, axis)) continue;
    for (const Point* other : usable) require_same_ops(group[0]->trial, other->trial);
    const auto failed =
        std::ranges::find_if(examples.axes.begin() + static_cast<int>(axis), examples.axes.end(),
                             [](const FreeAxis& each) { return !each.failure.empty(); });
    const FreeAxis& cause = failed == examples.axes.end() ? examples.axes[axis] : *failed;
    throw ShapeError(
        "onnx::save: {} is free, but the function runs at too few of its sizes. An axis whose name "
        "in free_axes is \"\" stays fixed.\n{}",
        cause.name, cause.failure);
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
