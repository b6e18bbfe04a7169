// Whatever has lost its contents to a move says so.
// NOLINTBEGIN(bugprone-use-after-move)
#include "support/testing.h"

namespace {

template <class M>
void check_moved_layer(M layer, const Tensor& x) {
  M taker = std::move(layer);
  CHECK(taker(x).defined());
  CHECK(refuses<ValueError>([&] { layer(x); }, {"moved"}));
  CHECK(refuses<ValueError>([&] { layer.forward(x); }, {"moved"}));
}

}  // namespace

TEST_CASE("a layer that was moved from refuses to run") {
  const Tensor x = randn({2, 4, 4});
  check_moved_layer(nn::Sequential(nn::ReLU()), x);
  check_moved_layer(nn::Linear(4, 4), x);
  check_moved_layer(nn::LSTM(4, 4), x);
  check_moved_layer(nn::Conv1d(4, 4, 1), x);
  check_moved_layer(nn::Conv2d(2, 2, 1), expand_dims(x, 0));
  check_moved_layer(nn::ConvTranspose2d(2, 2, 1), expand_dims(x, 0));
  check_moved_layer(nn::Embedding(3, 4), arange(3));
  check_moved_layer(nn::LayerNorm(4), x);
  check_moved_layer(nn::RMSNorm(4, {.elementwise_affine = false}), x);
  check_moved_layer(nn::GroupNorm(2, 4), x);
  check_moved_layer(nn::BatchNorm1d(4), x);
  check_moved_layer(nn::MultiheadAttention(4, 2), x);
  check_moved_layer(nn::TransformerEncoderLayer(4, 2, {.dim_feedforward = 4}), x);
}

TEST_CASE("so do a module's lists, an optimizer, a loader and a checkpoint") {
  nn::ModuleList<> list(2, [] { return nn::Linear(2, 2); });
  const nn::ModuleList<> new_list = std::move(list);
  optim::Adam adam(new_list.parameters());
  const optim::Adam new_adam = std::move(adam);
  nn::DataLoader loader({arange(4)});
  const nn::DataLoader new_loader = std::move(loader);
  nn::Checkpoint saver;
  const nn::Checkpoint new_saver = std::move(saver);
  for (const std::function<void()>& use : std::vector<std::function<void()>>{
           [&] { list.end(); }, [&] { list[0]; }, [&] { list.parameters(); },
           [&] { list.state_dict(); }, [&] { list.eval(); }, [&] { adam.step(); },
           [&] { adam.zero_grad(); }, [&] { adam.state_dict(); }, [&] { loader.begin(); },
           [&] { saver.save("/nowhere/run"); }}) {
    CHECK(refuses<ValueError>(use, {"moved"}));
  }
}

TEST_CASE("a module that lost nothing, or was filled again, goes on working") {
  nn::ReLU rectifier;
  nn::Sequential part(std::move(rectifier));
  CHECK(same(rectifier(tensor({-1, 1})), tensor({0, 1})));
  const nn::Sequential whole(std::move(part), nn::Tanh());
  part.append(nn::Sigmoid());
  CHECK(same(part(zeros({1})), tensor({0.5})));
}
// NOLINTEND(bugprone-use-after-move)
