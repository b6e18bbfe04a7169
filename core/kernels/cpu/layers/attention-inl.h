// Attention, one panel of queries at a time. Each query has a lane and each key a row, so a softmax
// runs down the rows and never across a vector, and the memory grows with the keys alone.
#pragma once

#include <spool/core/kernels/cpu/elementwise/math-inl.h>
#include <spool/core/kernels/cpu/elementwise/slab_kernels.h>
#include <spool/core/kernels/cpu/product/register_block-inl.h>
#include <spool/core/kernels/cpu/vectors.h>
#include <spool/core/parallel.h>

#include <algorithm>

HWY_BEFORE_NAMESPACE();
namespace spool::detail::kernels::cpu::HWY_NAMESPACE {
namespace {

// An instruction with its inputs, from q on.
struct AttentionProblem : Attention {
  AttentionProblem(const Attention& instruction, Operands inputs)
      : Attention(instruction),
        q(*inputs[0]),
        k(*inputs[1]),
        v(*inputs[2]),
        mask(inputs.optional(3)) {}

  const Array &q, &k, &v;
  const Array* mask;
};

struct AttentionGradients {
  Array q, k, v;
};

// One span of one matrix, or where there are too few of those for the threads, a part of its
// panels.
struct Task {
  AttentionSpan span;
  int64_t matrix;
  int64_t part, parts;
  int64_t first_weight;  // as dropout numbers them
};

// The tasks of a problem. They depend on its sizes alone.
class Tasks {
 public:
  explicit Tasks(const AttentionProblem& problem)
      : spans_(problem.spans),
        matrices_(problem.q.shape().between(0, problem.q.rank() - 2).numel()) {
    int64_t most_queries = 0;
    for (const AttentionSpan& span : spans_) {
      first_weights_.push_back(weights_);
      weights_ += matrices_ * span.queries * span.keys;
      most_queries = std::max(most_queries, span.queries);
      most_keys = std::max(most_keys, span.keys);
    }
    parts = std::max<int64_t>(1, std::min(8 / std::max<int64_t>(matrices_, 1), most_queries / 256));
    // About sixteen multiply-adds cost as much as one element of an elementwise op.
    const int64_t cost = 2 + (problem.q.shape()[-1] + problem.v.shape()[-1]) / 16;
    grain = grain_for(256 + cost * weights_ / std::max<int64_t>(size(), 1));
  }

  int64_t size() const { return matrices_ * parts * std::ssize(spans_); }

  // The spans run fastest, so that the heads of one long sequence go to different threads.
  Task operator[](int64_t index) const {
    const int64_t count = std::ssize(spans_);
    const AttentionSpan& span = spans_[index % count];
    const int64_t matrix = index / count / parts;
    return {span, matrix, index / count % parts, parts,
            first_weights_[index % count] + matrix * span.queries * span.keys};
  }

  int64_t most_keys = 0;
  int64_t parts;
  int64_t grain;

 private:
  std::span<const AttentionSpan> spans_;
  int64_t matrices_;
  int64_t weights_ = 0;
  Extents first_weights_;
};

// out = a times b, or with `add`, out += a times b. The rows of b and out are whole vectors.
template <class T>
void multiply_buffers(Matrix<T> out, Matrix<T> a, Matrix<T> b, int64_t rows, int64_t depth,
                      bool add = false) {
  PanelProduct<T> product{.rows = rows,
                          .columns = out.row_stride,
                          .depth = depth,
                          .out = out.data,
                          .out_rows = {out.row_stride},
                          .a = a.data,
                          .a_rows = {a.row_stride},
                          .a_columns = {a.column_stride},
                          .b = b.data,
                          .b_stride = b.row_stride};
  for (int64_t k = 0; k == 0 || k < depth; k += block_depth) {
    product.depth = std::min(block_depth, depth - k);
    product.a = a.at(0, k);
    product.b = b.at(k);
    product.adds = add || k > 0;
    multiply_panels(PanelProduct(product), panel_width<T>);
  }
}

template <class V>
HWY_INLINE V moderate_exp(V x) {
  if constexpr (is_single<V>) {
    return bounded_exp(x);
  } else {
    return exp(x);
  }
}

// Turns a vector of scores into weights, in place. The smallest count for nothing, and their
// products would be slow subnormal numbers.
template <class T>
HWY_INLINE Vector<T> exponentiate(T* scores, Vector<T> peak) {
  const Vector<T> x = load(scores) - peak;
  const auto nothing = x < splat<Vector<T>>(is_single<Vector<T>> ? -60 : -600);
  const Vector<T> weights =
      hn::IfThenZeroElse(nothing, moderate_exp(hn::IfThenZeroElse(nothing, x)));
  store(weights, scores);
  return weights;
}

// Runs tasks on one thread, in buffers that they share.
template <class T>
class AttentionWorker {
  using V = Vector<T>;
  static constexpr int64_t width = 2 * lanes<T>;  // the queries in a panel

 public:
  AttentionWorker(const AttentionProblem& problem, int64_t most_keys, bool backward)
      : problem_(problem),
        features_(problem.q.shape()[-1]),
        outputs_(problem.v.shape()[-1]),
        keys_(buffer(most_keys, features_)),
        values_(buffer(most_keys, outputs_)),
        weights_(buffer(most_keys, width)),
        factors_(problem.dropout ? buffer(most_keys, width) : weights_),
        lanes_(buffer(std::max(features_, outputs_), width)) {
    if (!backward) return;
    dscores_ = buffer(most_keys, width);
    dkeys_ = buffer(most_keys, features_);
    dvalues_ = buffer(most_keys, outputs_);
    rows_ = buffer(width, std::max(features_, outputs_));
  }

  void forward(const Task& task, const Array& y) {
    if (suits_single_queries(task, y)) {
      task_ = task;
      for (first_ = 0; first_ < task.span.queries; ++first_) attend_alone(y);
      return;
    }
    for (start(task); first_ < task.span.queries; first_ += width * task.parts) {
      find_weights();
      if (problem_.dropout) drop(weights_);
      multiply_buffers(lanes_, values_.transposed(), weights_, outputs_, visible_);
      copy_matrix(panel_of(y), lanes_.transposed(), count_, outputs_);
    }
  }

  void backward(const Task& task, const Array& grad, const AttentionGradients& out) {
    const int64_t keys = task.span.keys;
    std::fill(dkeys_.at(0), dkeys_.at(keys), 0);
    std::fill(dvalues_.at(0), dvalues_.at(keys), 0);
    for (start(task); first_ < task.span.queries; first_ += width * task.parts) {
      find_weights();
      dot_with_panel(dscores_, values_, grad, outputs_);
      if (problem_.dropout) drop(dscores_);
      for (const int64_t lane : {int64_t{0}, lanes<T>}) differentiate_softmax(lane);
      if (problem_.dropout) drop(weights_);

      multiply_buffers(lanes_, keys_.transposed(), dscores_, features_, visible_);
      copy_matrix(panel_of(out.q), lanes_.transposed(), count_, features_);
      add_panel(dkeys_, dscores_, problem_.q, features_);
      add_panel(dvalues_, weights_, grad, outputs_);
    }
    copy_matrix(keys_of(out.k), dkeys_, keys, features_);
    copy_matrix(keys_of(out.v), dvalues_, keys, outputs_);
  }

 private:
  // Its rows are padded to whole vectors.
  Matrix<T> buffer(int64_t rows, int64_t columns) {
    const int64_t stride = std::max<int64_t>(divide_up(columns, lanes<T>), 1) * lanes<T>;
    storage_.emplace_back(Shape{std::max<int64_t>(rows, 1), stride}, dtype_of<T>);
    return Matrix<T>::of(storage_.back());
  }

  Matrix<T> panel_of(const Array& array) const {
    return Matrix<T>::of(array, task_.matrix).from(task_.span.first_query + first_);
  }

  Matrix<T> keys_of(const Array& array) const {
    return Matrix<T>::of(array, task_.matrix).from(task_.span.first_key);
  }

  int64_t visible_to(int64_t query) const {
    const AttentionSpan& span = task_.span;
    return problem_.causal ? std::clamp<int64_t>(query + 1 + problem_.lead(span), 0, span.keys)
                           : span.keys;
  }

  // As in decoding, where a panel's lanes would idle.
  bool suits_single_queries(const Task& task, const Array& y) const {
    const auto has_dense_rows = [](const Array* x) { return x->strides().back() == 1; };
    return task.span.queries <= 2 && task.parts == 1 && !problem_.mask && !problem_.dropout &&
           features_ > 0 &&
           std::ranges::all_of(std::array{&problem_.q, &problem_.k, &problem_.v, &y},
                               has_dense_rows);
  }

  // Here each key has a lane, and the keys and values are read in place.
  void attend_alone(const Array& y) {
    const int64_t keys = visible_to(first_);
    const Matrix<T> out = panel_of(y);
    if (keys == 0) return std::fill(out.data, out.data + outputs_, 0);
    const Matrix<T> row = {weights_.data, 0};
    vectors().multiply_one_row(Product<T>{1, keys, features_, row, panel_of(problem_.q),
                                          keys_of(problem_.k).transposed()});
    const int64_t padded = divide_up(keys, lanes<T>) * lanes<T>;
    for (T& score : std::span(row.data, keys)) score *= static_cast<T>(problem_.scale);
    std::fill(row.data + keys, row.data + padded, -infinity);
    V peak = splat<V>(std::numeric_limits<T>::lowest());
    for (int64_t i = 0; i < padded; i += lanes<T>) peak = hn::Max(peak, load(row.data + i));
    peak = hn::MaxOfLanes(Tag<T>(), peak);
    V sums = splat<V>(0);
    for (int64_t i = 0; i < padded; i += lanes<T>) sums = sums + exponentiate(row.data + i, peak);
    const T total = hn::GetLane(hn::SumOfLanes(Tag<T>(), sums));
    for (T& weight : std::span(row.data, keys)) weight *= total == 0 ? 0 : 1 / total;
    vectors().multiply_one_row(Product<T>{1, outputs_, keys, out, row, keys_of(problem_.v)});
  }

  // Every panel reads the keys and values, and in place their rows are often far apart.
  void start(const Task& task) {
    task_ = task;
    first_ = task.part * width;
    copy_matrix(keys_, keys_of(problem_.k), task.span.keys, features_);
    copy_matrix(values_, keys_of(problem_.v), task.span.keys, outputs_);
  }

  // out[key][query] = the dot product of rows[key] and the query's row of `array`.
  void dot_with_panel(Matrix<T> out, Matrix<T> rows, const Array& array, int64_t columns) {
    if (count_ < width) std::fill(lanes_.at(0), lanes_.at(columns), 0);
    copy_matrix(lanes_.transposed(), panel_of(array), count_, columns);
    multiply_buffers(out, rows, lanes_, visible_, columns);
  }

  // sums[key] += the sum of shares[key][query] times the query's row of `array`.
  void add_panel(Matrix<T> sums, Matrix<T> shares, const Array& array, int64_t columns) {
    if (columns != sums.row_stride) std::fill(rows_.at(0), rows_.at(count_), 0);
    copy_matrix(rows_, panel_of(array), count_, columns);
    multiply_buffers(sums, shares, rows_, visible_, count_, true);
  }

  void find_weights() {
    const AttentionSpan& span = task_.span;
    count_ = std::min(width, span.queries - first_);
    visible_ = visible_to(first_ + count_ - 1);
    dot_with_panel(weights_, keys_, problem_.q, features_);
    for (const int64_t lane : {int64_t{0}, lanes<T>}) softmax(lane);
    if (!problem_.dropout) return;
    if (count_ < width) std::fill(factors_.at(0), factors_.at(visible_), 0);
    for (int64_t query = 0; query < count_; ++query) {
      write_factors(problem_.dropout->from(task_.first_weight + (first_ + query) * span.keys),
                    visible_, factors_.at(0, query), width);
    }
  }

  // Scales the scores of one vector of queries, hides those that they may not see, and returns
  // each one's highest.
  V mask_scores(int64_t lane) {
    const Tag<T> tag;
    const V hidden = splat<V>(-infinity);
    const V scale = splat<V>(problem_.scale);
    const Matrix<T> scores = weights_.from(0, lane);
    const int64_t first = first_ + lane;
    for (int64_t key = 0; key < visible_; ++key)
      store(load(scores.at(key)) * scale, scores.at(key));
    const int64_t last_seen = first + problem_.lead(task_.span);
    for (int64_t key = std::max<int64_t>(last_seen + 1, 0); problem_.causal && key < visible_;
         ++key) {
      const auto earlier = hn::FirstN(tag, std::min(key - last_seen, lanes<T>));
      store(hn::IfThenElse(earlier, hidden, load(scores.at(key))), scores.at(key));
    }
    if (problem_.mask && lane < count_) {
      const auto mask = Matrix<uint8_t>::of(*problem_.mask, task_.matrix)
                            .from(task_.span.first_query + first, task_.span.first_key);
      for (int64_t query = 0; query < std::min(lanes<T>, count_ - lane); ++query) {
        for (int64_t key = 0; key < visible_; ++key) {
          T& score = *scores.at(key, query);
          score = std::array{static_cast<T>(-infinity), score}[*mask.at(query, key)];
        }
      }
    }
    V peak = splat<V>(std::numeric_limits<T>::lowest());
    for (int64_t key = 0; key < visible_; ++key) peak = hn::Max(peak, load(scores.at(key)));
    return peak;
  }

  void softmax(int64_t lane) {
    if (lane >= count_) return;  // these lanes' scores are zeros, and nothing is read from them
    const V peak = mask_scores(lane);
    const Matrix<T> weights = weights_.from(0, lane);
    const V total =
        sum_over_keys([=](int64_t key) HWY_ATTR { return exponentiate(weights.at(key), peak); });
    const V inverse = hn::IfThenZeroElse(total == splat<V>(0), splat<V>(1) / total);
    for (int64_t key = 0; key < visible_; ++key)
      store(load(weights.at(key)) * inverse, weights.at(key));
  }

  // Turns the weights' gradients into the scores'.
  void differentiate_softmax(int64_t lane) {
    if (lane >= count_) return;
    const Matrix<T> weights = weights_.from(0, lane);
    const Matrix<T> grads = dscores_.from(0, lane);
    const V scale = splat<V>(problem_.scale);
    const V dot = sum_over_keys(
        [=](int64_t key) HWY_ATTR { return load(weights.at(key)) * load(grads.at(key)); });
    for (int64_t key = 0; key < visible_; ++key)
      store(load(weights.at(key)) * (load(grads.at(key)) - dot) * scale, grads.at(key));
  }

  template <class Term>
  HWY_INLINE V sum_over_keys(const Term& term) const {
    V total = splat<V>(0);
    for (int64_t start = 0; start < visible_; start += block_depth) {
      V sum = splat<V>(0);
      const int64_t end = std::min(start + block_depth, visible_);
      for (int64_t key = start; key < end; ++key) sum = sum + term(key);
      total = total + sum;
    }
    return total;
  }

  void drop(Matrix<T> weights) const {
    for (int64_t i = 0; i < visible_ * width; i += lanes<T>)
      store(load(weights.data + i) * load(factors_.data + i), weights.data + i);
  }

  const AttentionProblem& problem_;
  int64_t features_, outputs_;
  SmallVector<Array, 9> storage_;
  Matrix<T> keys_, values_, dkeys_{}, dvalues_{};  // a row for each key
  Matrix<T> weights_, factors_, dscores_{};        // a row for each key, a lane for each query
  Matrix<T> lanes_, rows_{};                       // a lane, or a row, for each query

  Task task_{};
  int64_t first_ = 0;    // the panel's first query, counted within the span
  int64_t count_ = 0;    // of its queries
  int64_t visible_ = 0;  // the count of keys up to the last that one of them may see
};

// A hidden key has the weight 0, which a value that is not finite would turn into NaN. That is
// rare, and the decomposition does it rightly.
bool may_show_hidden(const AttentionProblem& problem, const Array& result) {
  if (!problem.mask && !problem.causal) return false;
  const Array total = reduce(Reducer::sum, result, {});
  return dispatch_floating(total.dtype(), [&]<class T>() { return std::isnan(*total.data<T>()); });
}

void run_in_vectors(const Attention& instruction, Operands inputs, Operands outputs) {
  const Array& y = *outputs[0];
  const AttentionProblem problem(instruction, inputs);
  const Tasks tasks(problem);
  parallel_for(tasks.size(), tasks.grain, [&](int64_t begin, int64_t end) {
    dispatch_floating(y.dtype(), [&]<class T>() {
      AttentionWorker<T> worker(problem, tasks.most_keys, false);
      for (int64_t i = begin; i < end; ++i) worker.forward(tasks[i], y);
    });
  });
  if (may_show_hidden(problem, y)) decompose(instruction, inputs, outputs);
}

void run_in_vectors(const AttentionBackward& instruction, Operands inputs, Operands outputs) {
  const Array& grad = *inputs[0];
  const AttentionProblem problem(instruction.forward, inputs.subspan(1));
  const Tasks tasks(problem);
  // Parts have different queries, but each adds to the gradients of all the keys and values.
  const Array& dq = *outputs[0];
  SmallVector<AttentionGradients, 2> parts = {{dq, *outputs[1], *outputs[2]}};
  while (std::ssize(parts) < tasks.parts)
    parts.push_back({dq, Array::like(problem.k), Array::like(problem.v)});
  parallel_for(tasks.size(), tasks.grain, [&](int64_t begin, int64_t end) {
    dispatch_floating(dq.dtype(), [&]<class T>() {
      AttentionWorker<T> worker(problem, tasks.most_keys, true);
      for (int64_t i = begin; i < end; ++i) {
        const Task task = tasks[i];
        worker.backward(task, grad, parts[task.part]);
      }
    });
  });
  for (const AttentionGradients& part : std::span(parts).subspan(1)) {
    update(parts[0].k, Formula::add, part.k);
    update(parts[0].v, Formula::add, part.v);
  }
  if (may_show_hidden(problem, dq)) decompose(instruction, inputs, outputs);
}

}  // namespace
}  // namespace spool::detail::kernels::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
