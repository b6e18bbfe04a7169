// What a ragged batch saves: an LSTM, forward and backward, on one sequence of 1,000 rows among 255
// of 10, as a LoD tensor and padded.
#include "ragged.h"

#include <spool/spool.h>

namespace bench {
namespace {

using namespace spool;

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

}  // namespace

void compare_ragged_memory() {
  constexpr int64_t features = 32;
  std::vector<int64_t> lengths(256, 10);
  lengths[100] = 1000;
  const Lod lod = Lod::from_lengths({lengths});
  nn::LSTM layer(features, 32);

  const double ragged =
      peak_mebibytes(layer, [&] { return with_lod(randn({lod.rows(), features}), lod); });
  const double padded = peak_mebibytes(layer, [&] { return randn({1000, 256, features}); });
  fmt::print("ragged {:.1f} MiB, padded {:.1f} MiB, ratio {:.3f}\n", ragged, padded,
             ragged / padded);
  if (10 * ragged >= padded)
    throw std::runtime_error("the ragged batch took a tenth of the padded batch's memory, or more");
}

}  // namespace bench
