// einsum is composed of views, sums and matrix products, which give it its derivatives.
#include <spool/ops/detail/family.h>
#include <spool/ops/linalg/detail/equation.h>
#include <spool/ops/linalg/einsum.h>
#include <spool/ops/linalg/matmul.h>
#include <spool/ops/sequence_expand.h>

#include <limits>

namespace spool {
namespace {

using detail::Equation;
using Labels = Equation::Labels;

Labels labels_in(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return others.find(label) == Labels::npos; });
  return labels;
}

Labels labels_not_in(Labels labels, const Labels& others) {
  std::erase_if(labels, [&](char label) { return others.find(label) != Labels::npos; });
  return labels;
}

// A tensor with a label on each axis.
struct Labelled {
  std::vector<int> axes_of(const Labels& some) const {
    std::vector<int> axes;
    for (const char label : some) axes.push_back(static_cast<int>(labels.find(label)));
    return axes;
  }

  Tensor arranged(const Labels& order) const {
    return order == labels ? tensor : permute(tensor, axes_of(order));
  }

  void sum_all_but(const Labels& kept) {
    const Labels summed = labels_not_in(labels, kept);
    if (summed.empty()) return;
    tensor = sum(tensor, axes_of(summed));
    labels = labels_in(labels, kept);
  }

  void take_diagonals() {
    for (size_t first = 0; first < labels.size();) {
      const char label = labels[first];
      const size_t second = labels.find(label, first + 1);
      if (second == Labels::npos) {
        ++first;
        continue;
      }
      // Side by side and merged, the two axes have their diagonal at every (n + 1)th index.
      const auto axis = static_cast<int>(first);
      const int64_t n = tensor.size(axis);
      const Tensor square =
          flatten(transpose(tensor, axis + 1, static_cast<int>(second)), axis, axis + 1);
      tensor = slice(square, axis, 0, n * n, n + 1);
      std::swap(labels[first + 1], labels[second]);
      labels.erase(first + 1, 1);
    }
  }

  // An axis that is stretched says nothing about its label.
  void drop_stretched_axes(const Equation& equation) {
    for (int axis = tensor.rank(); axis-- > 0;) {
      if (tensor.size(axis) == equation.size(labels[axis])) continue;
      tensor = squeeze(tensor, axis);
      labels.erase(axis, 1);
    }
  }

  Tensor tensor;
  Labels labels;
};

class Contraction {
 public:
  Contraction(const Equation& equation, const Inputs& operands) : equation_(equation) {
    for (size_t i = 0; i < operands.size(); ++i) {
      const Tensor& x = operands[i];
      Labelled term{x.lod().empty() ? x : with_lod(x, {}), equation.inputs[i]};
      term.take_diagonals();
      term.drop_stretched_axes(equation);
      terms_.push_back(std::move(term));
    }
    for (size_t i = 0; i < terms_.size(); ++i) terms_[i].sum_all_but(needed_beyond(i, i));
  }

  Tensor run() {
    while (terms_.size() > 1) {
      const auto [i, j] = cheapest_pair();
      terms_[i] = multiply(terms_[i], terms_[j], needed_beyond(i, j));
      terms_.erase(terms_.begin() + static_cast<std::ptrdiff_t>(j));
    }
    return permute(terms_[0].tensor, terms_[0].axes_of(equation_.output));
  }

 private:
  // The labels of the result, and of all the terms but these two.
  Labels needed_beyond(size_t i, size_t j) const {
    Labels labels = equation_.output;
    for (size_t other = 0; other < terms_.size(); ++other) {
      if (other != i && other != j) labels += terms_[other].labels;
    }
    return labels;
  }

  Shape shape_of(const Labels& labels) const {
    Shape shape;
    for (const char label : labels) shape.push_back(equation_.size(label));
    return shape;
  }

  // The two terms with the smallest product, and of those the two that take the least work.
  std::pair<size_t, size_t> cheapest_pair() const {
    const auto volume = [&](const Labels& labels) {
      double product = 1;
      for (const char label : labels) product *= static_cast<double>(equation_.size(label));
      return product;
    };
    std::pair<size_t, size_t> best = {0, 1};
    std::pair least = {std::numeric_limits<double>::infinity(), 0.0};
    for (size_t j = 1; j < terms_.size(); ++j) {
      for (size_t i = 0; i < j; ++i) {
        const Labels both = terms_[i].labels + labels_not_in(terms_[j].labels, terms_[i].labels);
        const std::pair cost = {volume(labels_in(both, needed_beyond(i, j))), volume(both)};
        if (cost < least) least = cost, best = {i, j};
      }
    }
    return best;
  }

  // [batch, left, inner] times [batch, inner, right], where each name stands for several labels.
  Labelled multiply(const Labelled& a, const Labelled& b, const Labels& needed) const {
    const Labels shared = labels_in(a.labels, b.labels);
    const Labels batch = labels_in(shared, needed);
    const Labels inner = labels_not_in(shared, needed);
    const Labels left = labels_not_in(a.labels, shared);
    const Labels right = labels_not_in(b.labels, shared);
    const auto matrices = [&](const Labelled& x, const Labels& rows, const Labels& columns) {
      Shape shape = shape_of(batch);
      shape.push_back(shape_of(rows).numel());
      shape.push_back(shape_of(columns).numel());
      return reshape(x.arranged(batch + rows + columns), shape);
    };
    const Tensor x = matrices(a, left, inner);
    const Tensor y = matrices(b, inner, right);
    // Outer products and many dot products are faster without a call to BLAS for each.
    const bool are_dots = !batch.empty() && x.size(-2) == 1 && y.size(-1) == 1;
    const Tensor product = x.size(-1) == 1                      ? x * y
                           : are_dots && is_floating(x.dtype()) ? sum(x * transpose(y, -1, -2), -1)
                                                                : matmul(x, y);
    const Labels labels = batch + left + right;
    return {reshape(product, shape_of(labels)), labels};
  }

  const Equation& equation_;
  std::vector<Labelled> terms_;
};

// The LoD of the operands whose first axis is the result's.
Lod einsum_lod(const Equation& equation, const Inputs& operands) {
  // Rows under one label pair up, even if they are then summed over.
  for (size_t i = 0; i < operands.size(); ++i) {
    for (size_t j = 0; j < i && !operands[i].lod().empty(); ++j) {
      if (equation.inputs[j].starts_with(equation.inputs[i][0]) &&
          operands[j].size(0) == operands[i].size(0)) {
        detail::paired_lod("einsum", operands[j].lod(), operands[i].lod());
      }
    }
  }
  Lod lod;
  for (size_t i = 0; i < operands.size() && !equation.output.empty(); ++i) {
    const char rows = equation.output[0];
    if (equation.inputs[i].starts_with(rows) && operands[i].size(0) == equation.size(rows))
      lod = detail::paired_lod("einsum", lod, operands[i].lod());
  }
  return lod;
}

}  // namespace

Tensor einsum(std::string_view equation, const Inputs& operands) {
  const Inputs in = detail::promote_all("einsum", operands);
  const Equation parsed(equation, in);
  const Lod lod = einsum_lod(parsed, in);
  Tensor y = Contraction(parsed, in).run();
  if (!lod.empty()) y = with_lod(y, lod);
  // An equation that only rearranges one operand gives a true view.
  return &y.array().storage() == &in[0].array().storage() ? y : detail::as_result(y);
}

}  // namespace spool
