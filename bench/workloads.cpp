// The benchmark's rows, written as a user would write them. One iteration is the forward pass and
// all the gradients, from a random seed; for the `train` rows it is a whole step.
#include <spool/spool.h>

#include <benchmark/benchmark.h>

using namespace spool;

namespace {

Tensor random_leaf(const Shape& shape) { return randn(shape).set_requires_grad(); }

void time_gradients(benchmark::State& state, const Inputs& inputs,
                    const std::function<Tensor()>& forward) {
  const Tensor seed = randn(forward().shape());
  for ([[maybe_unused]] auto iteration : state)
    benchmark::DoNotOptimize(grad(forward(), inputs, {.seed = seed}));
}

void time_training(benchmark::State& state, nn::Sequential net, const Shape& batch,
                   int64_t classes) {
  const Tensor x = randn(batch);
  const Tensor labels = randint(0, classes, {batch[0]});
  optim::Adam adam(net.parameters());
  for ([[maybe_unused]] auto iteration : state) {
    adam.zero_grad();
    cross_entropy(net(x), labels).backward();
    adam.step();
  }
}

void chain(benchmark::State& state) {
  const Tensor start = random_leaf({8});
  const Tensor w = random_leaf({8});
  const Tensor b = random_leaf({8});
  time_gradients(state, {start, w, b}, [&] {
    Tensor h = start;
    for (int i = 0; i < 100; ++i) h = tanh(h * w + b);
    return sum(h);
  });
}

auto binary(Tensor (*op)(Operand, Operand), const Shape& left, const Shape& right) {
  return [=](benchmark::State& state) {
    const Tensor a = random_leaf(left);
    const Tensor b = random_leaf(right);
    time_gradients(state, {a, b}, [&] { return op(a, b); });
  };
}

void dense_expand(benchmark::State& state) {
  const Tensor x = random_leaf({64, 1, 256});
  time_gradients(state, {x}, [&] { return contiguous(expand(x, {64, 64, 256})); });
}

Lod uneven_sequences() {
  std::vector<int64_t> lengths(512);
  for (int i = 0; i < 512; ++i) lengths[i] = (37 * i + 11) % 64;
  return Lod::from_lengths({lengths});
}

void ragged_expand(benchmark::State& state) {
  const Lod lod = uneven_sequences();
  const Tensor x = random_leaf({512, 128});
  time_gradients(state, {x}, [&] { return sequence_expand(x, lod); });
}

void ragged_attention(benchmark::State& state) {
  const Lod lod = uneven_sequences();
  const Tensor q = random_leaf({512, 128});
  const Tensor k = with_lod(randn({lod.rows(), 128}), lod).set_requires_grad();
  time_gradients(state, {q, k}, [&] {
    return sequence_pool(k * sequence_softmax(sum(sequence_expand(q, k) * k, 1, true)), Pool::sum);
  });
}

void train_tiny(benchmark::State& state) {
  time_training(state,
                nn::Sequential(nn::Linear(2, 16), nn::Tanh(), nn::Linear(16, 16), nn::Tanh(),
                               nn::Linear(16, 2)),
                {32, 2}, 2);
}

void train_mlp(benchmark::State& state) {
  time_training(state,
                nn::Sequential(nn::Linear(784, 256), nn::ReLU(), nn::Linear(256, 128), nn::ReLU(),
                               nn::Linear(128, 10)),
                {128, 784}, 10);
}

void row(const char* name, const std::function<void(benchmark::State&)>& body) {
  benchmark::RegisterBenchmark(name, body)->Unit(benchmark::kMicrosecond)->UseRealTime();
}

[[maybe_unused]] const bool registered = [] {
  row("tape/chain", chain);
  row("bcast/bias", binary(operator+, {256, 1024}, {1024}));
  row("bcast/column", binary(operator*, {1024, 256}, {1024, 1}));
  row("bcast/channel", binary(operator*, {32, 64, 28, 28}, {64, 1, 1}));
  row("bcast/outer", binary(operator*, {1024, 1}, {1, 1024}));
  row("bcast/narrow", binary(operator*, {100000, 3}, {3}));
  row("bcast/interleaved", binary(operator*, {16, 1, 32, 1, 8}, {1, 16, 1, 32, 8}));
  row("bcast/expand", dense_expand);
  row("seq/expand", ragged_expand);
  row("seq/attention", ragged_attention);
  row("train/tiny", train_tiny);
  row("train/mlp", train_mlp);
  return true;
}();

}  // namespace
