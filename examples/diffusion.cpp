// Trains a small U-Net to take the noise out of Fashion-MNIST images, and then draws new clothes
// from pure noise, one column for each kind.
#include <spool/train.h>

#include <cmath>
#include <fstream>
#include <numbers>

using namespace spool;

namespace {

constexpr int64_t kinds = 10;
constexpr int64_t context_width = 64;

nn::Conv2d convolution(int64_t in, int64_t out, int64_t stride = 1) {
  return nn::Conv2d(in, out, 3, {.stride = stride, .padding = 1});
}

// Two convolutions that are added to their input. The context shifts the channels between them.
struct Block : nn::Module {
  explicit Block(int64_t width)
      : first(add("first",
                  nn::Sequential(nn::GroupNorm(4, width), nn::SiLU(), convolution(width, width)))),
        shift(add("shift", nn::Linear(context_width, width))),
        second(add("second", nn::Sequential(nn::SiLU(), convolution(width, width)))) {}

  Tensor operator()(const Tensor& x, const Tensor& context) {
    return x + second(first(x) + shift(context)[{ellipsis, new_axis, new_axis}]);
  }

  nn::Sequential& first;
  nn::Linear& shift;
  nn::Sequential& second;
};

// An image and its noise are mixed as cos(angle) * image + sin(angle) * noise. From that mixture,
// the angle and the kind, the network predicts the mixture's derivative by the angle.
struct UNet : nn::Module {
  nn::Embedding& kind = add("kind", nn::Embedding(kinds, context_width));
  nn::Linear& level = add("level", nn::Linear(16, context_width));
  nn::Conv2d& in = add("in", convolution(1, 16));
  nn::Conv2d& to_14 = add("to_14", convolution(16, 32, 2));
  Block& down = add("down", Block(32));
  nn::Conv2d& to_7 = add("to_7", convolution(32, 64, 2));
  Block& middle = add("middle", Block(64));
  nn::Sequential& from_7 = add("from_7", nn::Sequential(convolution(64, 32), nn::Upsample(2)));
  Block& up = add("up", Block(32));
  nn::Sequential& from_14 = add("from_14", nn::Sequential(convolution(32, 16), nn::Upsample(2)));
  nn::Sequential& out =
      add("out", nn::Sequential(nn::SiLU(), convolution(16, 16), nn::SiLU(), convolution(16, 1)));

  Tensor operator()(const Tensor& mixtures, const Tensor& angles, const Tensor& labels) {
    const Tensor phases = outer(flatten(angles), arange(1.0, 9.0));
    const Tensor context = silu(kind(labels) + 3 * level(concat({sin(phases), cos(phases)}, 1)));
    const Tensor at_28 = in(mixtures);
    const Tensor at_14 = down(to_14(silu(at_28)), context);
    const Tensor at_7 = middle(to_7(at_14), context);
    return out(at_28 + from_14(up(at_14 + from_7(at_7), context)));
  }
};

// Turns from pure noise back to angle 0, in steps that draw nothing.
Tensor draw(UNet& net, const Tensor& labels, int64_t steps) {
  const NoGrad no_grad;
  const double turn = std::numbers::pi / 2 / static_cast<double>(steps);
  Tensor x = randn({labels.numel(), 1, 28, 28});
  for (int64_t left = steps; left > 0; --left) {
    const Tensor angles = full(labels.shape(), turn * static_cast<double>(left));
    x = std::cos(turn) * x - std::sin(turn) * net(x, angles, labels);
  }
  return x;
}

// Images in -1 .. 1, in rows of `kinds`, as a PGM file.
void save_picture(const std::string& path, const Tensor& images) {
  const Tensor sheet =
      reshape(transpose(reshape(images, {-1, kinds, 28, 28}), 1, 2), {-1, kinds * 28});
  const std::vector<uint8_t> pixels =
      round(clamp(127.5 * (sheet + 1), 0, 255)).to_vector<uint8_t>();
  std::ofstream file(path, std::ios::binary);
  file << "P5 " << sheet.size(1) << ' ' << sheet.size(0) << " 255\n"
       << std::string(pixels.begin(), pixels.end());
  if (!file.flush()) throw FileError("cannot write {:?}", path);
}

}  // namespace

int main(int argc, char** argv) try {
  std::string data = fashion_mnist_folder;
  std::string picture = "diffusion.pgm";
  int epochs = 2;
  int rows = 6;
  Run run(
      argc, argv,
      CommandLine("Trains a diffusion model on Fashion-MNIST, and writes a picture of its samples.")
          .option("--data", data, "the folder with the four IDX files")
          .option("--epochs", epochs, "passes over the training images")
          .option("--picture", picture, "the PGM file to write")
          .option("--rows", rows, "of the picture", 1));
  if (!std::ofstream(picture, std::ios::app)) throw FileError("cannot write {:?}", picture);

  const LabelledImages train = load_fashion_mnist(data, "train");
  nn::DataLoader loader({train.pixels[{Slice{}, new_axis}], train.labels},
                        {.batch_size = 32, .shuffle = true});

  UNet net;
  UNet average;  // of the latest weights, which draws better than the last of them
  average.copy_from(net);
  optim::Adam adam(net.parameters(), {.lr = 3e-3});
  const auto step = run.compile([&](const Tensor& pixels, const Tensor& labels) {
    const Tensor images = pixels / 127.5 - 1;
    const Tensor noise = randn_like(images);
    const Tensor angles = rand({images.size(0), 1, 1, 1}) * (std::numbers::pi / 2);
    const Tensor loss = mse_loss(net(cos(angles) * images + sin(angles) * noise, angles, labels),
                                 cos(angles) * noise - sin(angles) * images);
    adam.zero_grad();
    loss.backward();
    optim::clip_gradients(net.parameters(), 1);
    adam.step();
    average.average_from(net, 0.02);
    return loss;
  });

  run.checkpoint().add("average", average);
  run.resume(net, adam, loader, epochs);
  adam.set_schedule(optim::one_cycle(run.last_step(), {.pct_start = 0.05}));
  while (!run.done()) {
    for (const auto& [pixels, labels] : loader) {
      run.record(step(pixels, labels));
      if (run.done()) break;
    }
  }

  // A short run gets a drawing as short.
  save_picture(picture,
               draw(average, arange(rows * kinds) % kinds, std::clamp<int64_t>(run.step(), 1, 40)));
  fmt::print("wrote {} samples to {:?}\n", rows * kinds, picture);
} catch (const std::exception& error) {
  return report_error(error);
}
