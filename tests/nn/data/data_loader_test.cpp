#include "support/ragged.h"

namespace {

std::vector<int64_t> one_epoch(nn::DataLoader<1>& loader) {
  Inputs batches;
  for (const auto& [batch] : loader) batches.push_back(batch);
  return concat(batches).to_vector<int64_t>();
}

}  // namespace

TEST_CASE("a loader goes through its samples in order, and may drop a short last batch") {
  for (const bool drop_last : {false, true}) {
    nn::DataLoader loader({arange(7)}, {.batch_size = 3, .drop_last = drop_last});
    CHECK(loader.samples() == 7);
    CHECK(loader.size() == (drop_last ? 2 : 3));
    for (int epoch = 0; epoch < 2; ++epoch)
      CHECK(one_epoch(loader) == arange(drop_last ? 6 : 7).to_vector<int64_t>());
  }
  nn::DataLoader empty({zeros({0, 3})}, {.batch_size = 3, .shuffle = true});
  CHECK(empty.size() == 0);
  CHECK(empty.begin() == empty.end());
}

TEST_CASE("a shuffling loader gives each sample once, in an order that follows seed and epoch") {
  const auto make = [](uint64_t seed) {
    manual_seed(seed);
    return nn::DataLoader({arange(50)}, {.batch_size = 8, .shuffle = true});
  };
  nn::DataLoader loader = make(1);
  const std::vector<int64_t> first = one_epoch(loader);
  CHECK(std::ranges::is_permutation(first, arange(50).to_vector<int64_t>()));
  CHECK(one_epoch(loader) != first);
  nn::DataLoader again = make(1);
  CHECK(one_epoch(again) == first);
  nn::DataLoader other = make(2);
  CHECK(one_epoch(other) != first);
}

TEST_CASE("a loader keeps dense, ragged and nested tensors in step") {
  const Tensor dense = randn({5, 2});
  const Tensor flat = ragged_variable({{2, 0, 3, 1, 0}}, {2}).detach();
  const Tensor nested = ragged_variable({{0, 2, 1, 0, 3}, {1, 0, 4, 2, 0, 2}}, {}).detach();
  int64_t seen = 0;
  for (const auto& [ids, x, y, z] :
       nn::DataLoader({arange(5), dense, flat, nested}, {.batch_size = 2, .shuffle = true})) {
    REQUIRE(y.lod().sequences(0) == ids.numel());
    REQUIRE(z.lod().sequences(0) == ids.numel());
    for (int64_t i = 0; const int64_t id : ids.to_vector<int64_t>()) {
      CHECK(same(select(x, 0, i), select(dense, 0, id)));
      CHECK(same(to_sequences(y)[i], to_sequences(flat)[id]));
      CHECK(same(to_sequences(z)[i], to_sequences(nested)[id]));
      CHECK(to_sequences(z)[i++].lod() == to_sequences(nested)[id].lod());
      ++seen;
    }
  }
  CHECK(seen == 5);
}

TEST_CASE("a loader refuses tensors with different counts of samples, and an empty batch") {
  const Tensor words = ragged_variable({{2, 3}}, {});
  CHECK(refuses<ShapeError>([&] { nn::DataLoader({words, zeros({5})}); },
                            {"DataLoader", "2 sequences", "5 rows"}));
  CHECK(refuses<ShapeError>([] { nn::DataLoader({tensor(1)}); }, {"DataLoader", "[]"}));
  CHECK(refuses<ValueError>([&] { nn::DataLoader({words}, {.batch_size = 0}); }, {"is 0"}));
}

TEST_CASE("shards cut each batch into even runs, for any count of ranks") {
  const int ranks = GENERATE(1, 2, 3, 7);
  const auto make = [] {
    manual_seed(5);
    return nn::DataLoader({arange(11)}, {.batch_size = 5, .shuffle = true});
  };
  std::vector<Inputs> parts(3);
  std::vector<std::vector<double>> shares(3);
  for (int rank = 0; rank < ranks; ++rank) {
    nn::DataLoader loader = make();
    loader.shard(rank, ranks);
    size_t step = 0;
    for (const auto& [part] : loader) {
      parts.at(step).push_back(part);
      shares.at(step++).push_back(loader.share());
    }
    CHECK(step == 3);
  }
  for (size_t step = 0; const auto& [batch] : make()) {
    CHECK(same(concat(parts[step]), batch));
    for (int rank = 0; rank < ranks; ++rank) {
      const int64_t count = parts[step][rank].numel();
      CHECK((count == batch.numel() / ranks || count == batch.numel() / ranks + 1));
      CHECK(shares[step][rank] == static_cast<double>(count) / batch.numel());
    }
    ++step;
  }
  CHECK(refuses<ValueError>([&] { make().shard(ranks, ranks); }, {"no rank"}));
}

TEST_CASE("a loop inside a loop over one loader is refused, and one over a copy is not") {
  nn::DataLoader loader({arange(6)}, {.batch_size = 2});
  const auto nest = [&](bool leaves_early) {
    for ([[maybe_unused]] const auto& outer : loader) {
      for ([[maybe_unused]] const auto& inner : loader) {
        if (leaves_early) break;
      }
    }
  };
  CHECK(refuses<ValueError>([&] { nest(false); }, {"another loop", "copy"}));
  CHECK(refuses<ValueError>([&] { nest(true); }, {"another loop"}));

  std::vector<int> starts;
  int inner_batches = 0;
  for (const auto& [x] : loader) {
    starts.push_back(select(x, 0, 0).item<int>());
    // After the last batch, the outer loop needs its position no more.
    auto copy = loader;
    for ([[maybe_unused]] const auto& inner : starts.size() < 3 ? copy : loader) ++inner_batches;
  }
  CHECK(starts == std::vector{0, 2, 4});
  CHECK(inner_batches == 9);
}
