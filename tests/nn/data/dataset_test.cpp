#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <numeric>
#include <thread>

#include "support/testing.h"

namespace {

// Sample i is i % 4 rows of noise, and its own number.
struct NoisyRows {
  int64_t size() const { return count; }
  std::pair<Tensor, int64_t> get(int64_t index) {
    ++calls;
    if (index == broken) throw std::runtime_error("the disk is gone");
    return {randn({index % 4, 2}), index};
  }

  int64_t count = 22;
  int64_t broken = -1;
  std::atomic<int> calls = 0;
};

nn::DataLoader<2> rows_loader(NoisyRows& data, int workers) {
  return nn::DataLoader(data,
                        {.batch_size = 4, .shuffle = true, .workers = workers, .ragged = {0}});
}

// The fields of the rest of an epoch, or of so many batches.
std::vector<Tensor> fields_from(nn::DataLoader<2>& loader, size_t batches = SIZE_MAX) {
  std::vector<Tensor> all;
  for (const auto& [rows, numbers] : loader) {
    all.insert(all.end(), {rows, numbers});
    if (all.size() / 2 == batches) break;
  }
  return all;
}

bool same_fields(std::span<const Tensor> a, std::span<const Tensor> b) {
  return std::ranges::equal(
      a, b, [](const Tensor& x, const Tensor& y) { return same(x, y) && x.lod() == y.lod(); });
}

}  // namespace

TEST_CASE("a dataset's samples are stacked, or joined as sequences") {
  struct Squares {
    size_t size() const { return 3; }
    auto get(int64_t i) const { return std::tuple(full({2}, i * i), 0.5 * i, i > 0); }
  };
  nn::DataLoader dense(Squares(), {.batch_size = 3});
  const auto [squares, halves, positive] = *dense.begin();
  CHECK(squares.to_vector<int>() == std::vector{0, 0, 1, 1, 4, 4});
  CHECK(same(halves, tensor({0.0, 0.5, 1.0})));
  CHECK(same(positive, arange(3) > 0));

  NoisyRows data;
  nn::DataLoader loader = rows_loader(data, 0);
  Inputs seen;
  for (const auto& [rows, numbers] : loader) {
    CHECK(same(sequence_lengths(rows), numbers % 4));
    seen.push_back(numbers);
  }
  CHECK(same(sort(concat(seen)).values, arange(22)));
}

TEST_CASE("a run resumes on the same samples and draws, whatever the count of workers") {
  NoisyRows data;
  nn::DataLoader unbroken = rows_loader(data, 0);
  const TensorMap start = unbroken.state_dict();
  const std::vector<Tensor> first = fields_from(unbroken);
  const std::vector<Tensor> second = fields_from(unbroken);
  CHECK_FALSE(same_fields(first, second));

  for (const int workers : {1, 3}) {
    nn::DataLoader broken = rows_loader(data, workers);
    broken.load_state_dict(start);
    CHECK(same_fields(fields_from(broken, 2), std::span(first).first(4)));
    nn::DataLoader resumed = rows_loader(data, 3 - workers);
    resumed.load_state_dict(broken.state_dict());
    CHECK(same_fields(fields_from(resumed), std::span(first).subspan(4)));
    CHECK(same_fields(fields_from(resumed), second));
  }
}

TEST_CASE("the ranks' shards of a dataset make up each batch, even where one is empty") {
  NoisyRows data;
  nn::DataLoader whole = rows_loader(data, 2);
  std::vector<std::vector<Tensor>> shards;
  for (int rank = 0; rank < 3; ++rank) {
    nn::DataLoader own = whole;
    own.shard(rank, 3);
    shards.push_back(fields_from(own));
  }
  for (size_t i = 0; const Tensor& field : fields_from(whole)) {
    CHECK(same(concat({shards[0][i], shards[1][i], shards[2][i]}), field));
    ++i;
  }
}

TEST_CASE("workers run a bounded count of batches ahead") {
  NoisyRows data{.count = 1000};
  nn::DataLoader loader(data, {.batch_size = 5, .workers = 2, .prefetch = 3, .ragged = {0}});
  for (int taken = 0; [[maybe_unused]] const auto& batch : loader) {
    const int most = 5 * std::min(++taken + 2 * 3, 200);
    while (data.calls < most) std::this_thread::yield();
    REQUIRE(data.calls == most);
  }
}

TEST_CASE("a sample's exception reaches the loop with its number, after the batches before it") {
  for (const int workers : {0, 2}) {
    NoisyRows data{.broken = 9};
    nn::DataLoader loader(data, {.batch_size = 4, .workers = workers, .ragged = {0}});
    int batches = 0;
    try {
      for ([[maybe_unused]] const auto& batch : loader) ++batches;
      FAIL("nothing was thrown");
    } catch (const nn::SampleError& error) {
      CHECK(error.sample() == 9);
      CHECK(contains(error.what(), "sample 9: the disk is gone"));
      CHECK_THROWS_AS(std::rethrow_if_nested(error), std::runtime_error);
    }
    CHECK(batches == 2);
  }
  NoisyRows data;
  nn::DataLoader dense(data, {.batch_size = 4});
  CHECK(refuses<nn::SampleError>([&] { dense.begin(); }, {"sample 1", "[1, 2]", ".ragged = {0}"}));
  CHECK(refuses<IndexError>([&] { nn::DataLoader(data, {.ragged = {2}}); }, {"field 2"}));
  CHECK(refuses<ValueError>([&] { nn::DataLoader(data, {.workers = -1}); }, {"workers"}));
}

TEST_CASE("samples are drawn in proportion to their weights") {
  const Tensor kinds = arange(6000) % 3;
  nn::DataLoader loader({kinds}, {.batch_size = 6000});
  const TensorMap unweighted = loader.state_dict();
  loader.sample_by_weight(tensor({1.0, 0.0, 3.0})[kinds]);
  const Tensor counts = bincount((*loader.begin())[0]);
  CHECK(counts[1].item<int>() == 0);
  CHECK(near(counts / 6000, tensor({0.25, 0.0, 0.75}), 0.03));
  CHECK(refuses([&] { loader.load_state_dict(unweighted); }, {"weights"}));
  CHECK(refuses<ValueError>([&] { loader.sample_by_weight(kinds - 1); }, {"-1"}));
  CHECK(refuses<ShapeError>([&] { loader.sample_by_weight(ones({2})); }, {"6000 samples"}));
}

TEST_CASE("buckets hold samples of like length, each once, in a random order") {
  const Tensor lengths = randint(0, 100, {1003});
  nn::DataLoader loader({arange(1003)}, {.batch_size = 10, .shuffle = true});
  loader.bucket_by_length(lengths);
  Inputs seen;
  std::vector<int> shortest;
  for (const auto& [numbers] : loader) {
    seen.push_back(numbers);
    shortest.push_back(min(lengths[numbers]).item<int>());
    if (numbers.numel() == 10) CHECK(max(lengths[numbers]).item<int>() - shortest.back() < 10);
  }
  CHECK(same(sort(concat(seen)).values, arange(1003)));
  CHECK_FALSE(std::is_sorted(shortest.begin(), shortest.begin() + 10));
}

TEST_CASE("each image gets a flip and a crop of its own") {
  const Tensor image = reshape(arange(1, 13), {1, 3, 4});
  const Tensor images = broadcast_to(image, {400, 1, 3, 4});
  const Tensor flipped = nn::random_flip(images, 0.25);
  const Tensor is_flipped = equal(flipped[{Slice{}, 0, 0, 0}], 4);
  CHECK(same(flipped, where(reshape(is_flipped, {-1, 1, 1, 1}), flip(images, -1), images)));
  CHECK(std::abs(sum(is_flipped).item<int>() - 100) < 30);

  const Tensor crops = nn::random_crop(images, 2);
  const Tensor corners = crops[{ellipsis, Slice{0, 1}, Slice{0, 1}}];
  CHECK(same(crops, corners + integers({{0, 1}, {4, 5}})));
  CHECK(same(unique(corners).values, integers({1, 2, 3, 5, 6, 7})));
  CHECK(same(unique(nn::random_crop(images, 1, 1)).values, arange(13)));
  CHECK(refuses<ShapeError>([&] { nn::random_crop(image, 4); }, {"[1, 3, 4]"}));
}

TEST_CASE("a dataset may fill and return one tensor again and again") {
  struct Refilling {
    int64_t size() const { return 4; }
    Tensor get(int64_t index) { return buffer.assign(index), buffer; }
    Tensor buffer = zeros({});
  } data;
  nn::DataLoader loader(data, {.batch_size = 4});
  CHECK(same((*loader.begin())[0], tensor({0, 1, 2, 3})));
}

TEST_CASE("a forked child goes on with a loader that has workers") {
  struct Counting {
    int64_t size() const { return 40; }
    Tensor get(int64_t index) const { return full({}, index); }
  };
  pid_t child = -1;
  double total = 0;
  {
    nn::DataLoader loader(Counting(), {.batch_size = 2, .workers = 2});
    for (const auto& [x] : loader) {
      total += sum(x).item<double>();
      if (child != -1) continue;
      child = fork();
      if (child == 0) alarm(20);
    }
  }
  if (child == 0) _exit(total == 780 ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(std::pair(status, total) == std::pair(0, 780.0));
}
