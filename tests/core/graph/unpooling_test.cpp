#include "support/devices.h"

namespace {

void check_pooled_relu(int64_t channels, int64_t kernel, int64_t stride, bool uses_images_again) {
  nn::Conv2d conv(2, channels, 3);
  const Tensor x = randn({3, 2, 11, 10});
  const auto f = [&] {
    const Tensor images = relu(conv(x));
    const Tensor loss = sum(sin(max_pool2d(images, kernel, {.stride = stride})));
    return grad(uses_images_again ? loss + sum(cos(images)) : loss, conv.parameters());
  };
  const auto compiled = compile(f);
  for (int call = 0; call < 3; ++call)
    CHECK(std::ranges::equal(compiled(), f(), [](auto a, auto b) { return near(a, b, 1e-4); }));
  const std::string summary = compiled.summary();
  INFO(summary);
  CHECK((summary.find("relu_backward") < summary.find("Unpooling")) == !uses_images_again);
}

}  // namespace

TEST_CASE("the gradient through a ReLU and a max pooling is masked and summed while it is small") {
  check_pooled_relu(GENERATE(1, 5, 16), GENERATE(2, 3), GENERATE(1, 2), GENERATE(false, true));
}

TEST_CASE("so it is on a device", "[device]") {
  const UseDevice there(tested_device());
  check_pooled_relu(5, 3, 2, false);
}
