// Learns to balance a pole on a cart, by proximal policy optimization.
#include <spool/train.h>

using namespace spool;

namespace {

constexpr int64_t whole_episode = 500;  // ticks

// Many carts at once, with the physics of Barto, Sutton and Anderson (1983).
struct Carts {
  explicit Carts(int64_t count)
      : state(uniform(-0.05, 0.05, {count, 4})), age(zeros({count}, DType::i64)) {}

  // Pushes each cart left (0) or right (1). Returns which have failed.
  Tensor tick(const Tensor& actions) {
    constexpr double gravity = 9.8, mass = 1.1, pole_mass = 0.1, half_length = 0.5, seconds = 0.02;
    const Tensor angle = state[{Slice{}, 2}];
    const Tensor spin = state[{Slice{}, 3}];
    const Tensor push =
        (20 * actions - 10 + pole_mass * half_length * square(spin) * sin(angle)) / mass;
    const Tensor turning = (gravity * sin(angle) - cos(angle) * push) /
                           (half_length * (4.0 / 3 - pole_mass / mass * square(cos(angle))));
    const Tensor speeding = push - pole_mass * half_length / mass * turning * cos(angle);
    state += seconds * stack({state[{Slice{}, 1}], speeding, spin, turning}, 1);
    age += 1;
    return (abs(state[{Slice{}, 0}]) > 2.4) | (abs(state[{Slice{}, 2}]) > 0.21);
  }

  void restart(const Tensor& which) {
    state.assign(where(which[{Slice{}, new_axis}], 0.1 * rand_like(state) - 0.05, state));
    age.assign(put(age, {which}, 0));
  }

  Tensor state;  // [count, 4]: the position, the speed, the pole's angle and its rate
  Tensor age;
};

nn::Sequential small_network(int64_t outputs) {
  return nn::Sequential(nn::Linear(4, 64), nn::Tanh(), nn::Linear(64, 64), nn::Tanh(),
                        nn::Linear(64, outputs));
}

struct Agent : nn::Module {
  nn::Sequential& actor = add("actor", small_network(2));
  nn::Sequential& critic = add("critic", small_network(1));

  Agent() { actor.at<nn::Linear>(4).weight.assign(0); }

  distributions::Categorical policy(const Tensor& states) {
    return distributions::Categorical(actor(states));
  }
  Tensor value(const Tensor& states) { return squeeze(critic(states), -1); }
};

// One row for each cart and tick.
struct Experience {
  Tensor states, actions, log_probs, advantages, returns;
};

Experience play(Agent& agent, Carts& carts, int64_t ticks) {
  constexpr double discount = 0.99, smoothing = 0.95, reward = 0.1;
  const NoGrad no_grad;
  std::vector<Tensor> states, actions, futures, goes_on;
  for (int64_t tick = 0; tick < ticks; ++tick) {
    states.push_back(clone(carts.state));
    actions.push_back(agent.policy(carts.state).sample());
    const Tensor failed = carts.tick(actions.back());
    futures.push_back(put(agent.value(carts.state), {failed}, 0));
    goes_on.push_back((!failed) & (carts.age < whole_episode));
    carts.restart(!goes_on.back());
  }

  // Generalized advantages: each tick's surprise, and a fading share of the later ones'.
  const Tensor values = agent.value(stack(states));
  const Tensor advantages = reward + discount * stack(futures) - values;
  for (int64_t tick = ticks - 2; tick >= 0; --tick)
    advantages[tick] += discount * smoothing * goes_on[tick] * advantages[tick + 1];
  return {concat(states), concat(actions), agent.policy(concat(states)).log_prob(concat(actions)),
          flatten((advantages - mean(advantages)) / (stddev(advantages) + 1e-8)),
          flatten(advantages + values)};
}

// How long each of some new carts lasts under the likeliest actions.
Tensor lifetimes(Agent& agent, int64_t count) {
  const NoGrad no_grad;
  Carts carts(count);
  Tensor lasted = full({count}, whole_episode, DType::i64);
  for (int64_t tick = 0; tick < whole_episode; ++tick) {
    const Tensor failed = carts.tick(argmax(agent.actor(carts.state), 1));
    lasted = where(failed, minimum(lasted, tick), lasted);
    carts.restart(failed);
  }
  return lasted;
}

}  // namespace

int main(int argc, char** argv) try {
  Run run(argc, argv,
          CommandLine("Learns to balance a pole. A step is one round of playing and learning."));
  const int64_t rounds = run.steps().value_or(100);

  Carts carts(16);
  Agent agent;
  optim::Adam adam(agent.parameters(), {.lr = 1e-3});
  const auto learn =
      run.compile([&](const Tensor& states, const Tensor& actions, const Tensor& log_probs,
                      const Tensor& advantages, const Tensor& returns) {
        const distributions::Categorical policy = agent.policy(states);
        const Tensor ratio = exp(policy.log_prob(actions) - log_probs);
        const Tensor gain = minimum(ratio * advantages, clamp(ratio, 0.8, 1.2) * advantages);
        const Tensor loss =
            0.5 * mse_loss(agent.value(states), returns) - mean(gain + 0.01 * policy.entropy());
        adam.zero_grad();
        loss.backward();
        optim::clip_gradients(agent.parameters(), 0.5);
        adam.step();
        return loss;
      });

  run.checkpoint().add("carts", carts.state).add("ages", carts.age);
  run.resume(agent, adam, rounds);
  while (!run.done()) {
    adam.set_lr(1e-3 * optim::cosine_decay(rounds)(run.step()));
    const Experience all = play(agent, carts, 128);
    nn::DataLoader loader({all.states, all.actions, all.log_probs, all.advantages, all.returns},
                          {.batch_size = 256, .shuffle = true});
    Tensor loss;
    while (loader.epoch() < 4) {
      for (const auto& batch : loader) loss = std::apply(learn, batch);
    }
    run.record(loss);
    run.plot("mean_age", mean(cast(carts.age, DType::f32)).item<double>());
  }

  const Tensor lasted = lifetimes(agent, 100);
  fmt::print("{} of 100 poles stood for all {} ticks; the mean is {:.0f}\n",
             sum(equal(lasted, whole_episode)).item<int64_t>(), whole_episode,
             mean(cast(lasted, DType::f32)).item<double>());
} catch (const std::exception& error) {
  return report_error(error);
}
