// Trains a small LSTM to sound like an overdrive pedal, and saves it as a header of plain C.
// c/effect.c plays sound through that header.
#include <spool/train.h>

#include <numbers>

using namespace spool;

namespace {

constexpr int64_t hidden = 16;

// Chords of three tones, as [time, batch, 1].
Tensor draw_sound(int64_t length, int64_t batch) {
  const Tensor time = reshape(arange(length, DType::f32), {length, 1, 1});
  const Tensor angles =
      time * uniform(0.02, 0.6, {batch, 3}) + uniform(0, 2 * std::numbers::pi, {batch, 3});
  return sum(sin(angles) * uniform(0, 0.33, {batch, 3}), 2, true);
}

// The pedal clips the sound, and then takes its edge off.
Tensor pedal(const Tensor& sound) {
  Tensor played = 0.3 * tanh(5 * sound);
  for (int64_t t = 1; t < sound.size(0); ++t) played[t] += 0.7 * played[t - 1];
  return played;
}

}  // namespace

int main(int argc, char** argv) try {
  int steps = 1000;
  std::string header = "effect.h";
  CommandLine("Trains a recurrent audio effect, and saves it as C.")
      .option("--steps", steps, "of training")
      .option("--c", header, "the header to write")
      .parse(argc, argv);

  nn::LSTM lstm(1, hidden);
  nn::Linear out(hidden, 1);
  const auto error_on = [&](const Tensor& sound) {
    const Tensor wanted = pedal(sound);
    return mse_loss(out(lstm(sound)), wanted) / mean(square(wanted));
  };
  optim::Adam adam(nn::parameters_of(lstm, out), {.lr = 0.02});
  for (int step = 0; step < steps; ++step) {
    adam.set_lr(0.02 * (steps - step) / steps);
    adam.zero_grad();
    error_on(draw_sound(64, 16)).backward();
    adam.step();
  }

  const NoGrad no_grad;
  fmt::print("the error has {:.2f}% of the signal's power\n",
             100 * error_on(draw_sound(2000, 16)).item<double>());

  // One sample at a time. What the function writes to becomes the header's state.
  nn::RecurrentState state{zeros({1, 1, hidden}), zeros({1, 1, hidden})};
  const auto play = [&](const Inputs& sample) {
    const auto [features, next] = lstm.step(sample[0], state);
    state.hidden.assign(next.hidden);
    state.cell.assign(next.cell);
    return out(features);
  };
  save_c(header, play, {zeros({1, 1})}, {.name = "effect"});
  fmt::print("wrote {:?}\n", header);
} catch (const std::exception& error) {
  return report_error(error);
}
