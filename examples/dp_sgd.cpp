// Trains with differential privacy: each image's own gradient is clipped, and their sum gets noise.
// It shows the method. Real secrets need a generator of random numbers that nobody can predict.
#include <spool/train.h>

#include <cmath>

using namespace spool;

namespace {

constexpr int64_t mean_batch = 256;
constexpr double delta = 1e-5;

// Each row is drawn by a coin of its own, as epsilon() assumes. Rows of weight 0 fill the batch up
// to a round size, so that a few programs serve for all batches.
std::pair<Tensor, Tensor> draw_rows(int64_t count, double chance) {
  const Tensor rows = flatten(nonzero(rand({count}) < chance));
  const int64_t filling = 32 - rows.numel() % 32;
  return {pad(rows, 0, 0, filling), pad(ones(rows.shape()), 0, 0, filling)};
}

// The privacy that so many steps spend, from the Renyi divergence of the sampled Gaussian mechanism
// at whole orders (Mironov, Talwar and Zhang, 2019).
double epsilon(int64_t steps, double chance, double noise) {
  double least = INFINITY;
  for (int order = 2; order <= 64; ++order) {
    double moment = 0;
    for (double k = 0, ways = 1; k <= order; ways *= (order - k) / (k + 1), ++k) {
      moment += ways * std::pow(chance, k) * std::pow(1 - chance, order - k) *
                std::exp(k * (k - 1) / (2 * noise * noise));
    }
    least = std::fmin(least, (steps * std::log(moment) - std::log(delta)) / (order - 1));
  }
  return least;
}

// The share of the images that a classifier of pixels in 0 .. 1 gets right, in percent.
double accuracy(nn::Layer& net, const LabelledImages& images) {
  const NoGrad no_grad;
  double right = 0;
  for (const auto& [pixels, labels] :
       nn::DataLoader({images.pixels, images.labels}, {.batch_size = 500}))
    right += sum(equal(argmax(net(pixels / 255), 1), labels)).item<double>();
  return 100 * right / static_cast<double>(images.labels.numel());
}

}  // namespace

int main(int argc, char** argv) try {
  std::string data = fashion_mnist_folder;
  double clip = 1;
  double noise = 1.1;
  Run run(argc, argv,
          CommandLine("Trains on Fashion-MNIST with differential privacy.")
              .option("--data", data, "the folder with the four IDX files")
              .option("--clip", clip, "the largest norm of one image's gradient", 1e-6)
              .option("--noise", noise, "its standard deviation, in units of --clip"));

  const LabelledImages train = load_fashion_mnist(data, "train");
  const int64_t count = train.labels.numel();
  const double chance = std::min(1.0, static_cast<double>(mean_batch) / count);

  nn::Sequential net(nn::Flatten(), nn::Linear(784, 32), nn::Tanh(), nn::Linear(32, 10));
  std::vector<Tensor> parameters = net.parameters();
  optim::SGD sgd(parameters, {.lr = 0.5});

  // Of one image: its loss, and then its gradients with a norm of at most `clip`.
  const auto clipped = vmap([&](const Tensor& image, const Tensor& label, const Tensor& weight) {
    const Tensor loss = weight * cross_entropy(net(image[new_axis]), label[new_axis]);
    std::vector<Tensor> results = grad(loss, parameters);
    Tensor squares = zeros({});
    for (const Tensor& gradient : results) squares = squares + sum(gradient * gradient);
    for (Tensor& gradient : results) gradient = gradient * minimum(clip * rsqrt(squares), 1);
    results.push_back(loss.detach());
    return results;
  });
  const auto step = run.compile([&](const Tensor& rows, const Tensor& weights) {
    const std::vector<Tensor> each = clipped(train.pixels[rows] / 255, train.labels[rows], weights);
    for (size_t i = 0; Tensor & parameter : parameters)
      parameter.set_grad((sum(each[i++], 0) + noise * clip * randn_like(parameter)) / mean_batch);
    sgd.step();
    return sum(each.back()) / mean_batch;
  });

  run.resume(net, sgd, run.steps().value_or(1000));
  while (!run.done()) {
    const auto [rows, weights] = draw_rows(count, chance);
    run.record(step(rows, weights));
  }
  fmt::print("test accuracy {:.1f}%, with weights that are ({:.2f}, {})-differentially private\n",
             accuracy(net, load_fashion_mnist(data, "t10k")), epsilon(run.step(), chance, noise),
             delta);
} catch (const std::exception& error) {
  return report_error(error);
}
