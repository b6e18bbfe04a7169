#include <sched.h>

#include <cmath>

#include "nn/mpi/ranks.h"

TEST_CASE("a group has as many ranks as were launched, and they share the cores") {
  const mpi::Group group;
  CHECK(std::to_string(group.size()) == std::getenv("SPOOL_TEST_RANKS"));
  CHECK(same(stack(group.all_gather(full({}, group.rank(), DType::i64)), 0), arange(group.size())));
  cpu_set_t cores;
  sched_getaffinity(0, sizeof cores, &cores);
  CHECK(num_threads() == std::max(1, CPU_COUNT(&cores) / group.size()));
}

TEST_CASE("all_reduce combines elements of any dtype and layout") {
  const mpi::Group group;
  const int n = group.size();
  const Tensor base = reshape(arange(6, DType::f64), {2, 3}) - 2;
  const Tensor x = relaid(base * (group.rank() + 1), Layout::strided);
  CHECK(same(group.all_reduce(x), base * (n * (n + 1) / 2)));
  CHECK(near(group.all_reduce(x, mpi::Reduce::mean), base * (n + 1) / 2, 1e-15));
  CHECK(same(group.all_reduce(x, mpi::Reduce::min), minimum(base, base * n)));
  CHECK(same(group.all_reduce(x, mpi::Reduce::max), maximum(base, base * n)));
  CHECK(same(x, base * (group.rank() + 1)));

  CHECK(same(group.all_reduce(full({2}, 200, DType::u8)), full({2}, 200 * n, DType::i64)));
  CHECK(same(group.all_reduce(full({}, is_last(group), DType::boolean), mpi::Reduce::max),
             ones({}, DType::boolean)));
  CHECK(group.all_reduce(zeros({0, 3})).shape() == Shape{0, 3});
  CHECK(refuses<DTypeError>([&] { (void)group.all_reduce(arange(3), mpi::Reduce::mean); }));
  CHECK(same_on_all_ranks(group, group.all_reduce(randn({100'000}) * std::exp(group.rank()))));
}

TEST_CASE("a NaN on any rank reaches a minimum or a maximum") {
  const mpi::Group group;
  const Tensor x = where(equal(arange(group.size() + 1), group.rank()), NAN, ones({}));
  const Tensor expected = where(arange(group.size() + 1) < group.size(), NAN, ones({}));
  CHECK(same(group.all_reduce(x, mpi::Reduce::min), expected));
  CHECK(same(group.all_reduce(x, mpi::Reduce::max), expected));
}

TEST_CASE("broadcast and all_gather carry shapes, dtypes and LoDs") {
  const mpi::Group group;
  const auto of_rank = [](int64_t rank) {
    const Tensor rows =
        reshape(arange(4 * rank, rank == 2 ? DType::i32 : DType::f32), {2, 2 * rank});
    return with_lod(transpose(rows, 0, 1), Lod::from_lengths({{1, 2}, {rank, 0, rank}}));
  };
  const std::vector<Tensor> all = group.all_gather(of_rank(group.rank()));
  for (int root = 0; root < group.size(); ++root) {
    const Tensor sent = group.broadcast(group.rank() == root ? of_rank(root) : Tensor(), root);
    for (const Tensor& got : {all.at(root), sent}) {
      CHECK(same(got, of_rank(root)));
      CHECK(got.lod() == of_rank(root).lod());
    }
  }
  CHECK(refuses<ValueError>([&] { (void)group.broadcast(ones({}), group.size()); }, {"root"}));
}

TEST_CASE("a metric's mean is weighted, and passes over a rank with nothing") {
  const mpi::Group group;
  const double rank = group.rank();
  // The sum of r * r over the sum of r.
  CHECK(group.mean(rank > 0 ? rank : NAN, rank) ==
        (group.size() == 1 ? 0 : (2.0 * group.size() - 1) / 3));
  CHECK(refuses<ValueError>([&] { (void)group.mean(1, -1); }, {"-1"}));
}

TEST_CASE("ranks that make different calls are all told so, and can go on") {
  const mpi::Group group;
  if (group.size() == 1) return;
  CHECK(refuses<mpi::RankError>([&] { (void)group.all_reduce(ones({is_last(group) ? 3 : 2})); },
                                {"rank 0 is at all_reduce (sum) of float32 [2]", "float32 [3]"}));
  CHECK(refuses<mpi::RankError>(
      [&] { is_last(group) ? group.barrier() : (void)group.broadcast(ones({})); },
      {fmt::format("rank {} is at barrier", group.size() - 1)}));
  CHECK(group.all_reduce(ones({})).item<int>() == group.size());
}

TEST_CASE("sharded loaders follow rank 0's order, whatever their seeds") {
  const mpi::Group group;
  const auto make = [](uint64_t seed, int64_t samples) {
    manual_seed(seed);
    return nn::DataLoader({arange(samples)}, {.batch_size = 5, .shuffle = true});
  };
  nn::DataLoader whole = make(0, 11);
  nn::DataLoader own = make(group.rank(), 11);
  group.shard(own);
  Inputs expected, seen;
  for (const auto& [batch] : whole) expected.push_back(batch);
  for (const auto& [batch] : own) seen.push_back(concat(group.all_gather(batch)));
  CHECK(same(concat(seen), concat(expected)));

  if (group.size() == 1) return;
  nn::DataLoader other = make(0, is_last(group) ? 12 : 11);
  CHECK(refuses<mpi::RankError>([&] { group.shard(other); }, {"samples = 11", "samples = 12"}));
}
