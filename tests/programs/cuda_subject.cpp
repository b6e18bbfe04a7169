// Uses the device that its argument names, for the tests with cuda_stand_in.cpp.
#include <spool/spool.h>

using namespace spool;

int main(int /*argc*/, char** argv) try {
  const UseDevice there(argv[1]);
  const Tensor w = to(to(ones({3, 64, 32}), Device()), default_device());
  matmul(ones({3, 5, 64}, DType::f64), cast(w, DType::f64));
  const auto product = compile([&](const Tensor& x) { return tanh(matmul(x, w[1])); });
  for (const int64_t batch : {4096, 2, 4096}) {
    for (int call = 0; call < 4; ++call) product(ones({batch, 64}));
  }

  nn::Sequential net(nn::Linear(4, 8), nn::ReLU(), nn::Linear(8, 3));
  optim::Adam adam(net.parameters());
  const auto step = compile([&](const Tensor& x) {
    adam.zero_grad();
    const Tensor loss = cross_entropy(net(x), zeros({16}, DType::i64));
    loss.backward();
    adam.step();
    return loss;
  });
  for (int call = 0; call < 4; ++call) step(randn({16, 4})).item<float>();
  release_cached_memory(default_device());
  fmt::print("done\n");
} catch (const Error& error) {
  fmt::print("{}\n", error.what());
  return 1;
}
