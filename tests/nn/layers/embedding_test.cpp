#include "support/fixtures.h"
#include "support/ragged.h"

TEST_CASE("Embedding agrees with PyTorch") {
  agrees_with_pytorch(nn::Embedding(4, 3, {.padding_idx = -3}),
                      load_fixture("recurrent", "embedding"));
}

TEST_CASE("an Embedding starts standard normal, with zeros in its padding row") {
  const nn::Embedding layer(200, 100, {.padding_idx = 7});
  CHECK(std::abs(stddev(layer.weight).item<double>() - 1) < 0.03);
  CHECK(same(select(layer.weight, 0, 7), zeros({100})));
}

TEST_CASE("embedding a ragged batch equals embedding its sequences") {
  const Tensor table = variable({5, 3});
  const Lod lod = Lod::from_lengths({{1, 3}, {0, 4, 0, 3}});
  for (const Shape& shape : {Shape{7}, Shape{7, 2}}) {
    const Tensor ids = with_lod(cast(randint(0, 5, shape), DType::i32), lod);
    CHECK(embedding(table, ids).lod() == lod);
    check_same_with_gradients(
        embedding(table, ids),
        map_sequences(ids, [&](const Tensor& own) { return embedding(table, own); }), {table});
  }
  CHECK(same(embedding(table, tensor(3, DType::i64)), select(table, 0, 3)));
}

TEST_CASE("embedding refuses ids and tables that do not fit") {
  const Tensor table = zeros({5, 3});
  const Tensor ids = tensor({1, 5}, DType::i64);
  CHECK(refuses<IndexError>([&] { embedding(table, ids); }, {"embedding", "5", "[5, 3]"}));
  CHECK(refuses<IndexError>([&] { embedding(table, -ids); }, {"embedding", "-1"}));
  CHECK(refuses<DTypeError>([&] { embedding(table, zeros({2})); }, {"embedding", "float32"}));
  CHECK(refuses<ShapeError>([&] { embedding(zeros({9}), ids); }, {"embedding", "[9]"}));
  CHECK(refuses<IndexError>([&] { embedding(table, ids - 1, {.padding_idx = -6}); }, {"-6"}));
  CHECK(refuses<IndexError>([] { nn::Embedding(5, 3, {.padding_idx = 5}); }, {"padding_idx 5"}));
}
