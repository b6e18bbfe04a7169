// A Fourier neural operator learns what Burgers' equation makes of a wave in one unit of time. It
// trains on 64 points, and is tried on 128.
#include <spool/train.h>

#include "plot.h"

using namespace spool;

namespace {

constexpr int64_t width = 16, modes = 12;

// Smooth waves around a circle, as [count, 1, points].
Tensor draw_waves(int64_t count, int64_t points) {
  const Complex tones(randn({count, 1, 5}), randn({count, 1, 5}));
  return irfft(tones * tensor({0, 0.2, 0.1, 0.05, 0.03}), {.size = points}) * points;
}

// u' = viscosity u_xx - (u^2 / 2)_x, with the derivatives taken on the spectrum.
Tensor burgers(const Tensor& start) {
  const Tensor k = arange(start.size(-1) / 2 + 1, DType::f32);
  const Complex slope(zeros_like(k), k);
  const auto change = [&](double /*time*/, const Tensor& u) {
    return irfft(-0.1 * square(k) * rfft(u) - slope * rfft(square(u) / 2));
  };
  return odeint(change, start, {0, 1}, {.rtol = 1e-4, .atol = 1e-4})[1];
}

// Mixes the channels in each of the lowest modes, and at each point.
struct FourierLayer : nn::Layer {
  Tensor forward(const Tensor& x) override {
    const Complex low = rfft(x)[{ellipsis, Slice{0, modes}}];
    return gelu(irfft(einsum("bim,iom->bom", {low, weight}), {.size = x.size(-1)}) + local(x));
  }

  Complex weight{parameter("real", randn({width, width, modes}) / width),
                 parameter("imag", randn({width, width, modes}) / width)};
  nn::Conv1d& local = add("local", nn::Conv1d(width, width, 1));
};

}  // namespace

int main(int argc, char** argv) try {
  std::string picture = "fourier.svg";
  Run run(argc, argv,
          CommandLine("Trains a Fourier operator on Burgers' equation.")
              .option("--picture", picture, "the SVG file to write"));

  const Tensor starts = draw_waves(512, 64), ends = burgers(starts);
  nn::Sequential net(nn::Conv1d(1, width, 1), FourierLayer(), FourierLayer(), FourierLayer(),
                     nn::Conv1d(width, 1, 1));
  optim::Adam adam(net.parameters(), {.lr = 0.01});
  const auto step = run.compile([&] {
    const Tensor batch = randint(0, starts.size(0), {32});
    const Tensor loss = mse_loss(net(starts[batch]), ends[batch]);
    adam.zero_grad();
    loss.backward();
    adam.step();
    return loss;
  });
  run.resume(net, adam, run.steps().value_or(2000));
  adam.set_schedule(optim::one_cycle(run.last_step() + 1));
  while (!run.done()) run.record(step());

  const NoGrad no_grad;
  const Tensor fresh = draw_waves(32, 128), wanted = burgers(fresh), got = net(fresh);
  fmt::print("on a grid twice as fine, the error is {:.1f}%\n",
             100 * (norm(got - wanted) / norm(wanted)).item<double>());
  save_plot(picture, "Burgers' equation",
            {{"at the start", fresh[0][0]},
             {"by the solver", wanted[0][0]},
             {"by the network", got[0][0]}});
} catch (const std::exception& error) {
  return report_error(error);
}
