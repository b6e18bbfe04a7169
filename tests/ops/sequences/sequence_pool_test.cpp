#include <cmath>

#include "support/ragged.h"

namespace {

constexpr std::array all_pools = {Pool::sum, Pool::mean,  Pool::sqrt,
                                  Pool::max, Pool::first, Pool::last};

Tensor pool_densely(const Tensor& rows, Pool pool) {
  if (rows.size(0) == 0 || pool == Pool::sum) return sum(rows, 0, true);
  if (pool == Pool::mean) return mean(rows, 0, true);
  if (pool == Pool::sqrt) return sum(rows, 0, true) / std::sqrt(rows.size(0));
  if (pool == Pool::max) return max(rows, 0, true);
  return expand_dims(select(rows, 0, pool == Pool::first ? 0 : -1), 0);
}

}  // namespace

TEST_CASE("pooling and softmax over a batch equal its sequences taken one at a time") {
  for (const Shape& trailing : {Shape(), Shape{1}, Shape{19}, Shape{2, 3}, Shape{0}}) {
    for (const Layout layout : {Layout::dense, Layout::column_major, Layout::strided}) {
      const Tensor x =
          relaid(ragged_variable({{2, 1}, {3, 0, 4}, {0, 3, 600, 0, 1, 21, 0}}, trailing), layout);
      for (const Pool pool : all_pools) {
        INFO(trailing << ", pool " << static_cast<int>(pool));
        const Tensor pooled = sequence_pool(x, pool);
        CHECK(pooled.lod() == Lod::from_lengths({{2, 1}, {3, 0, 4}}));
        check_same_with_gradients(
            pooled, map_sequences(x, [&](const Tensor& rows) { return pool_densely(rows, pool); }),
            {x});
      }
      CHECK(sequence_softmax(x).lod() == x.lod());
      check_same_with_gradients(
          sequence_softmax(x),
          map_sequences(x, [](const Tensor& rows) { return softmax(rows, 0); }), {x});
    }
  }
}

TEST_CASE("segment_pool pools the rows of each id in their order") {
  const Tensor x = variable({7, 3});
  const Tensor ids = tensor({3, 0, 3, 1, 0, 3, 0}, DType::i32);
  const Tensor sorted = with_lod(index_select(x, 0, tensor({1, 4, 6, 3, 0, 2, 5}, DType::i64)),
                                 Lod::from_lengths({{3, 1, 0, 3, 0}}));
  for (const Pool pool : all_pools) {
    check_same_with_gradients(segment_pool(x, ids, 5, pool), sequence_pool(sorted, pool), {x});
    const auto squared = [&](const Inputs& in) {
      return pow(segment_pool(in[0], ids, 5, pool), 2);
    };
    CHECK(gradcheck(squared, {x}, {.order = 2}));
  }
}

TEST_CASE("pooling a batch without rows gives zeros, on the tape") {
  for (const Pool pool : all_pools) {
    for (const int64_t count : {0, 2}) {
      const Tensor x = ragged_variable({std::vector<int64_t>(count, 0)}, {3});
      CHECK(same(sequence_pool(x, pool), zeros({count, 3}, DType::f64)));
      CHECK(grad(sum(sequence_pool(x, pool)), {x})[0].shape() == x.shape());
      CHECK(same(segment_pool(x, zeros({0}, DType::i64), count, pool), sequence_pool(x, pool)));
    }
  }
}

TEST_CASE("the largest row passes a NaN on, and the first of equals gets the gradient") {
  const Lod lod = Lod::from_lengths({{3, 0, 3, 2}});
  const Tensor x =
      with_lod(tensor({NAN, 2, NAN, 1, 4, 4, -INFINITY, -INFINITY}), lod).set_requires_grad();
  const Tensor y = sequence_pool(x, Pool::max);
  CHECK(same(y, tensor({NAN, 0, 4, -INFINITY})));
  CHECK(same(grad(y, {x}, {.seed = tensor({1, 2, 3, 4})})[0], tensor({1, 0, 0, 0, 3, 0, 4, 0})));
}

TEST_CASE("sequence_softmax takes huge scores, and gives zeros where all are masked") {
  const Lod lod = Lod::from_lengths({{3, 2, 2}});
  const Tensor x = tensor({1e30, -INFINITY, 1e30, -INFINITY, -INFINITY, -1e30, -1e30});
  CHECK(same(sequence_softmax(with_lod(x, lod)), tensor({0.5, 0, 0.5, 0, 0, 0.5, 0.5})));
}

TEST_CASE("integers pool without overflow or rounding") {
  const Tensor x = with_lod(tensor({200, 250, 3}, DType::u8), Lod::from_lengths({{2, 0, 1}}));
  CHECK(same(sequence_pool(x, Pool::sum), tensor({450, 0, 3}, DType::i64)));
  CHECK(same(sequence_pool(x, Pool::mean), tensor({225, 0, 3})));
  CHECK(same(sequence_pool(x, Pool::max), tensor({250, 0, 3}, DType::u8)));
  CHECK(same(sequence_pool(x, Pool::first), tensor({200, 0, 3}, DType::u8)));
  CHECK(same(sequence_pool(x > 210, Pool::max), tensor({1, 0, 0}, DType::boolean)));
}

TEST_CASE("ragged attention gives the same bits on any number of threads") {
  const Tensor keys =
      ragged_variable({randint(0, 60, {100}).to_vector<int64_t>()}, {40}, DType::f32);
  const Tensor queries = variable({100, 40}, DType::f32);
  CHECK(same_on_any_threads([&] {
    const Tensor weights = sequence_softmax(sequence_expand(queries, keys) * keys);
    const Tensor y = sequence_pool(keys * weights, Pool::sum) * sequence_pool(keys, Pool::max);
    return grad(y, {queries, keys}, {.seed = randn_like(y)});
  }));
}

TEST_CASE("pooling refuses a missing LoD and ids that do not fit") {
  const Tensor x = zeros({3, 2});
  const Tensor ids = tensor({0, 4, 1}, DType::i64);
  CHECK(refuses<LodError>([&] { sequence_pool(x, Pool::sum); }, {"sequence_pool", "[3, 2]"}));
  CHECK(refuses<LodError>([&] { sequence_softmax(x); }, {"sequence_softmax", "with_lod"}));
  CHECK(refuses<IndexError>([&] { segment_pool(x, ids, 4, Pool::sum); }, {"id 4", "4 segments"}));
  CHECK(refuses<ValueError>([&] { segment_pool(x, ids, -1, Pool::sum); }, {"segment_pool", "-1"}));
  CHECK(refuses<ShapeError>([&] { segment_pool(zeros({2}), ids, 5, Pool::sum); }, {"[3]", "[2]"}));
  CHECK(refuses<DTypeError>([&] { segment_pool(x, zeros({3}), 5, Pool::sum); }, {"float32"}));
}
