#include <spool/core/detail/print.h>

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <vector>

namespace spool::detail {
namespace {

constexpr int64_t most_in_full = 1000;
constexpr int64_t edge_items = 3;
constexpr size_t line_width = 88;
constexpr int64_t gap_index = -1;

// The indices that are shown along an axis, with `gap_index` for the dots.
std::vector<int64_t> shown_indices(int64_t size, bool summarise) {
  std::vector<int64_t> indices;
  for (int64_t i = 0; i < size; ++i) {
    if (summarise && size > 2 * edge_items && i == edge_items) {
      indices.push_back(gap_index);
      i = size - edge_items;
    }
    indices.push_back(i);
  }
  return indices;
}

template <class T>
void collect(const Array& array, bool summarise, std::vector<T>& values) {
  if (array.rank() == 0) {
    values.push_back(*array.data<T>());
    return;
  }
  for (const int64_t index : shown_indices(array.size(0), summarise)) {
    if (index != gap_index) collect(array.select(0, index), summarise, values);
  }
}

// All values get one notation, and the fewest decimals that lose nothing within `precision`.
template <std::floating_point T>
std::vector<std::string> format_values(const std::vector<T>& values, int precision) {
  double smallest = std::numeric_limits<double>::infinity();
  double largest = 0;
  for (const T value : values) {
    if (!std::isfinite(value) || value == 0) continue;
    smallest = std::min<double>(smallest, std::abs(value));
    largest = std::max<double>(largest, std::abs(value));
  }
  const bool scientific = largest >= 1e8 || smallest < 1e-4;
  const auto write = [&](T value, int decimals) {
    if (std::isnan(value)) return std::string("nan");
    return scientific ? fmt::format("{:#.{}e}", value, decimals)
                      : fmt::format("{:#.{}f}", value, decimals);
  };

  int decimals = 0;
  for (const T value : values) {
    if (!std::isfinite(value)) continue;
    const std::string text = write(value, precision);
    const size_t last_digit = text.find_last_not_of('0', text.find('e') - 1);
    decimals = std::max(decimals, static_cast<int>(last_digit - text.find('.')));
  }
  std::vector<std::string> cells;
  cells.reserve(values.size());
  for (const T value : values) cells.push_back(write(value, decimals));
  return cells;
}

template <std::integral T>
std::vector<std::string> format_values(const std::vector<T>& values, int /*precision*/) {
  std::vector<std::string> cells;
  cells.reserve(values.size());
  for (const T value : values) cells.push_back(fmt::format("{}", value));
  return cells;
}

// Sets formatted cells into nested brackets.
class Typesetter {
 public:
  Typesetter(std::vector<std::string> cells, bool summarise, size_t indent)
      : cells_(std::move(cells)), summarise_(summarise), indent_(indent), column_(indent) {
    for (const std::string& cell : cells_) width_ = std::max(width_, cell.size());
  }

  std::string set(const Shape& shape) && {
    set_axis(shape, 0);
    return std::move(text_);
  }

 private:
  void set_axis(const Shape& shape, int axis) {
    if (axis == shape.rank()) {
      write(fmt::format("{:>{}}", cells_[next_++], width_));
      return;
    }
    write("[");
    for (const int64_t index : shown_indices(shape[axis], summarise_)) {
      if (index != 0) separate(axis, shape.rank() - 1 - axis);
      if (index == gap_index) {
        write("...");
      } else {
        set_axis(shape, axis + 1);
      }
    }
    write("]");
  }

  void separate(int axis, int line_breaks) {
    if (line_breaks == 0 && column_ + width_ + 3 <= line_width) {
      write(", ");
      return;
    }
    column_ = indent_ + axis + 1;
    text_ += ',' + std::string(std::max(line_breaks, 1), '\n') + std::string(column_, ' ');
  }

  void write(std::string_view piece) {
    text_ += piece;
    column_ += piece.size();
  }

  std::vector<std::string> cells_;
  bool summarise_;
  size_t indent_;
  size_t column_;
  size_t width_ = 0;
  size_t next_ = 0;
  std::string text_;
};

}  // namespace

std::string format_elements(const Array& array, int precision, int indent) {
  if (array.numel() == 0) return "[]";
  array.reached(Access::read);
  const bool summarise = array.numel() > most_in_full;
  auto cells = dispatch(array.dtype(), [&]<class T>() {
    std::vector<T> values;
    collect(array, summarise, values);
    return format_values(values, precision);
  });
  return Typesetter(std::move(cells), summarise, indent).set(array.shape());
}

}  // namespace spool::detail
