// What a ragged batch saves: an LSTM, forward and backward, on one sequence of 1,000 rows among 255
// of 10, as a LoD tensor and padded.
#include <spool/spool.h>

#include <benchmark/benchmark.h>

using namespace spool;

namespace {

// With the input and the gradients.
double peak_mebibytes(nn::LSTM& lstm, const std::function<Tensor()>& make_input) {
  lstm.zero_grad();
  release_cached_memory();
  const int64_t before = memory_use().in_use;
  reset_peak_memory();
  const Tensor y = lstm(make_input().set_requires_grad());
  y.backward({.seed = randn_like(y)});
  return static_cast<double>(memory_use().peak - before) / (1 << 20);
}

void lstm_memory(benchmark::State& state) {
  constexpr int64_t features = 32;
  std::vector<int64_t> lengths(256, 10);
  lengths[100] = 1000;
  const Lod lod = Lod::from_lengths({lengths});
  nn::LSTM lstm(features, 32);

  for ([[maybe_unused]] auto iteration : state) {
    const double ragged =
        peak_mebibytes(lstm, [&] { return with_lod(randn({lod.rows(), features}), lod); });
    const double padded = peak_mebibytes(lstm, [&] { return randn({1000, 256, features}); });
    state.counters["ragged_MiB"] = ragged;
    state.counters["padded_MiB"] = padded;
    state.counters["ratio"] = ragged / padded;
    if (10 * ragged >= padded) {
      state.SkipWithError("the ragged batch took a tenth of the padded batch's memory, or more");
      break;
    }
  }
}

BENCHMARK(lstm_memory)->Name("ragged/lstm_memory")->Iterations(1)->Unit(benchmark::kMillisecond);

}  // namespace
