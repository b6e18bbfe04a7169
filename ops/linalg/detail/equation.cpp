#include <spool/ops/linalg/detail/equation.h>

#include <algorithm>

namespace spool::detail {
namespace {

using Labels = Equation::Labels;

bool is_label_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z'); }

// The letters before and after a "...".
struct LabelledAxes {
  LabelledAxes(std::string_view equation, std::string_view text) {
    const size_t dots = text.find("...");
    has_dots = dots != std::string_view::npos;
    before = text.substr(0, dots);
    if (has_dots) after = text.substr(dots + 3);
    for (const char c : before + after) {
      if (is_label_letter(c)) continue;
      throw ValueError(
          "einsum: {:?} has a stray {:?} in {:?}: a subscript is letters, with at most one \"...\"",
          equation, c, text);
    }
  }

  int letters() const { return static_cast<int>(before.size() + after.size()); }

  Labels spelled_out(int unnamed_axes) const {
    Labels labels = before;
    for (int count = has_dots ? unnamed_axes : 0; count > 0; --count)
      labels += static_cast<char>(count);
    return labels + after;
  }

  Labels before, after;
  bool has_dots;
};

std::vector<LabelledAxes> split_subscripts(std::string_view equation, std::string_view list) {
  std::vector<LabelledAxes> subscripts;
  for (size_t begin = 0; begin <= list.size();) {
    const size_t end = std::min(list.find(',', begin), list.size());
    subscripts.emplace_back(equation, list.substr(begin, end - begin));
    begin = end + 1;
  }
  return subscripts;
}

std::string implicit_result(std::string_view list) {
  std::string result = "...";
  for (char c = 'A'; c <= 'z'; ++c) {
    if (is_label_letter(c) && std::ranges::count(list, c) == 1) result += c;
  }
  return result;
}

// Takes the sizes of one operand in.
void measure_labels(Equation& equation, std::string_view text, size_t index, const Shape& shape) {
  const Labels& labels = equation.inputs[index];
  for (int axis = 0; axis < shape.rank(); ++axis) {
    const char label = labels[axis];
    int64_t& size = equation.sizes[static_cast<unsigned char>(label)];
    // A diagonal does not broadcast.
    const int64_t twin = shape[static_cast<int>(labels.find(label))];
    if (size == 1) size = twin;
    if (shape[axis] == twin && (twin == size || twin == 1)) continue;
    throw ShapeError("einsum: in {:?}, {} has size {} on axis {} of operand {}, {}, but {} before",
                     text, is_label_letter(label) ? Labels(1, label) : "an axis under \"...\"",
                     shape[axis], axis, index, shape, shape[axis] == twin ? size : twin);
  }
}

}  // namespace

Equation::Equation(std::string_view text, const Inputs& operands) {
  std::string compact(text);
  std::erase(compact, ' ');
  const size_t arrow = compact.find("->");
  const std::string list = compact.substr(0, arrow);
  const std::vector<LabelledAxes> subscripts = split_subscripts(text, list);
  if (subscripts.size() != operands.size()) {
    throw ValueError("einsum: {:?} has subscripts for {} operands, but there are {}", text,
                     subscripts.size(), operands.size());
  }

  sizes.fill(1);
  int most_unnamed = 0;
  for (size_t i = 0; i < operands.size(); ++i) {
    const int unnamed = operands[i].rank() - subscripts[i].letters();
    if (unnamed < 0 || (unnamed > 0 && !subscripts[i].has_dots)) {
      throw ShapeError("einsum: {:?} has {} labels for operand {}, but its shape is {}", text,
                       subscripts[i].letters(), i, operands[i].shape());
    }
    most_unnamed = std::max(most_unnamed, unnamed);
    inputs.push_back(subscripts[i].spelled_out(unnamed));
    measure_labels(*this, text, i, operands[i].shape());
  }

  const bool is_implicit = arrow == std::string::npos;
  output = LabelledAxes(text, is_implicit ? implicit_result(list) : compact.substr(arrow + 2))
               .spelled_out(most_unnamed);
  for (const char label : output) {
    if (std::ranges::count(output, label) > 1) {
      throw ValueError("einsum: {:?} repeats {} in its result", text, label);
    }
    if (is_label_letter(label) && std::ranges::count(list, label) == 0) {
      throw ValueError("einsum: {:?} has {} in its result, but in no operand", text, label);
    }
  }
}

}  // namespace spool::detail
