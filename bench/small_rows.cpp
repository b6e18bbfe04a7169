#include "small_rows.h"

#include <spool/spool.h>

#include "floors.h"
#include "stopwatch.h"

namespace bench {
namespace {

using namespace spool;

struct SmallRow {
  std::function<Tensor()> step;
  Floor floor;
};

std::vector<float> end_to_end(Inputs tensors, const Inputs& more) {
  tensors.append(more);
  for (Tensor& x : tensors) x = flatten(x.detach());
  return concat(tensors).to_vector<float>();
}

template <class Activation>
auto perceptron(int64_t in, int64_t width, int64_t out) {
  return std::make_shared<nn::Sequential>(nn::Linear(in, width), Activation(),
                                          nn::Linear(width, width), Activation(),
                                          nn::Linear(width, out));
}

SmallRow regression(const std::shared_ptr<nn::Sequential>& net, const Tensor& x, const Tensor& y,
                    Floor (*floor)(const std::vector<float>&)) {
  const auto adam = std::make_shared<optim::Adam>(net->parameters());
  const auto step = [=] {
    adam->zero_grad();
    Tensor loss = mse_loss((*net)(x), y);
    loss.backward();
    adam->step();
    return loss;
  };
  return {step, floor(end_to_end(net->parameters(), {x, y}))};
}

SmallRow one_sample() {
  const auto net = perceptron<nn::Tanh>(8, 32, 4);
  const Tensor x = randn({1, 8});
  const auto step = [=] {
    const NoGrad untracked;
    return (*net)(x);
  };
  return {step, one_sample_floor(end_to_end(net->parameters(), {x}))};
}

SmallRow streaming() {
  const auto lstm = std::make_shared<nn::LSTM>(1, 32);
  const auto head = std::make_shared<nn::Linear>(32, 1);
  const Tensor x = randn({1, 1});
  const auto step = [=,
                     state = nn::RecurrentState{zeros({1, 1, 32}), zeros({1, 1, 32})}]() mutable {
    const NoGrad untracked;
    auto [hidden, next] = lstm->step(x, state);
    state = std::move(next);
    return (*head)(hidden);
  };
  return {step, lstm_floor(end_to_end(lstm->parameters(), {head->weight, head->bias, x}))};
}

}  // namespace

void compare_with_floors(const std::function<bool(const std::string&)>& wanted, double seconds) {
  const std::vector<std::pair<std::string, SmallRow (*)()>> rows = {
      {"small/tiny",
       [] {
         return regression(perceptron<nn::Tanh>(2, 16, 2), randn({32, 2}), randn({32, 2}),
                           tiny_floor);
       }},
      {"small/policy",
       [] {
         return regression(perceptron<nn::ReLU>(4, 64, 1), randn({64, 4}), randn({64, 1}),
                           policy_floor);
       }},
      {"infer/one", one_sample},
      {"infer/lstm", streaming}};
  for (const auto& [name, make] : rows) {
    if (!wanted(name)) continue;
    manual_seed(1);
    const SmallRow row = make();
    const auto compiled = compile(row.step);
    for (int call = 0; call < 8; ++call) {
      const float own = compiled().to_vector<float>()[0], other = row.floor();
      if (!(std::abs(own - other) < 1e-5))
        throw ValueError("{} gives {}, but its floor {}", name, own, other);
    }
    constexpr int rounds = 7, repeats = 50;  // reading the clock would show in a single call
    const auto time = [&](const auto& call) {
      return median(time_calls(
                 [&] {
                   for (int i = 0; i < repeats; ++i) call();
                 },
                 seconds / rounds)) /
             repeats;
    };
    std::vector<double> floors, times, ratios;
    for (int round = 0; round < rounds; ++round) {
      floors.push_back(time(row.floor));
      times.push_back(time(compiled));
      ratios.push_back(times.back() / floors.back());
    }
    fmt::print(
        "floor {:>6.3f} us   eager {:>6.3f} us   compiled {:>6.3f} us, {:.2f} times the floor\n",
        median(floors), time(row.step), median(times), median(ratios));
  }
}

}  // namespace bench
