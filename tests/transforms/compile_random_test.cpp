// Random programs whose numbers, branches and variables change at random calls, beside plain f.
#include <random>

#include "support/write_programs.h"

namespace {

// What a program reads from outside, which changes now and then.
struct Knobs {
  double number = 1;
  int index = 0;
  uint32_t branches = 0;  // each bit skips an action
  bool has_hook = false;
};

struct Scaled final : Operator {
  explicit Scaled(const double* factor) : factor_(factor) {}
  std::string_view name() const override { return "Scaled"; }
  Tensor forward(Inputs in) override { return in[0] * *factor_; }
  Gradients backward(const Tensor& grad) override { return {grad * *factor_}; }

 private:
  const double* factor_;
};

// A training step of some random actions, with all the state that it has.
class ChangingProgram {
 public:
  ChangingProgram(uint32_t seed, int64_t rows) : rows_(rows) {
    std::mt19937 random(seed);
    // The last few actions take the ordinary way, so most programs have none of them.
    const uint32_t kinds = seed % 3 == 0 ? 18 : 14;
    for (uint32_t count = 2 + random() % 9; count > 0; --count)
      actions_.push_back(random() % kinds);
  }

  Tensor step(const Tensor& x, const Knobs& knobs) {
    if (knobs.number > 0) adam_.zero_grad();
    Tensor h = tanh(layer_(x));
    for (size_t i = 0; i < actions_.size(); ++i) {
      if ((knobs.branches >> i & 1) == 0) act(actions_[i], h, knobs);
    }
    const Tensor loss = mean(h * h);
    loss.backward();
    adam_.step();
    return loss;
  }

  void rebind() {
    shift_ = randn({5}, DType::f64);
    norm_.train(!norm_.is_training());
  }

  Tensor state() const {
    Inputs all = {shift_, memory_, kept_, sum(buffer_), layer_.weight, table_, norm_.running_var};
    for (Tensor& x : all) x = flatten(x.detach());
    return concat(all);
  }

 private:
  void act(uint32_t action, Tensor& h, const Knobs& knobs) {
    switch (action) {
      case 0: h = h * knobs.number + shift_; break;
      case 1: h = dropout(h, 0.3) + 0.1 * randn_like(h); break;
      case 2: h[{Slice{}, knobs.index}] = sin(h[{Slice{}, 4}]); break;
      case 3: h += tanh(layer_(h)); break;
      case 4: h = norm_(h); break;
      case 5: h = h * table_[integers({knobs.index})]; break;
      case 6: kept_ = mean(h.detach(), 0) + 0.5 * kept_; break;
      case 7: h = h * memory_, memory_.assign(mean(h.detach(), 0) + 1); break;
      case 8:
        h = h + pow(h * h + 1, knobs.index);
        h = h / sum(abs(h), 1, true);
        break;
      case 9:
        h = h + 0.01 * mean(run_write_program(knobs.index, h[Slice{0, 4}], h[0], false));
        break;
      case 10: h = h + 0.1 * grad(sum(sin(h)), {h}, {.create_graph = true})[0]; break;
      case 11: buffer_[integers({knobs.index, 0})] += mean(h.detach()); break;
      case 12: h = softmax(matmul(h, transpose(layer_.weight, 0, 1)) - mean(h, 0), 1); break;
      case 13: {
        std::vector<double> host(5, knobs.number);
        h = h + borrow(std::span(host), {5});
        std::ranges::fill(host, NAN);
        break;
      }
      case 14: h = sum(h).item<double>() > 0 ? h * 2 : h - 1; break;
      case 15: h = record<Scaled>({h}, &knobs.number); break;
      case 16: h = vmap([&](const Tensor& row) { return sin(row) * shift_; })(h); break;
      default: h = recompute([](const Inputs& in) { return sin(in[0]); }, {h});
    }
    if (knobs.has_hook) h.register_hook([](const Tensor& grad) { return 2 * grad; });
  }

  template <class M>
  static M widened(M module) {
    module.to(DType::f64);
    return module;
  }

  int64_t rows_;
  std::vector<uint32_t> actions_;
  nn::Linear layer_ = widened(nn::Linear(5, 5));
  nn::BatchNorm1d norm_ = widened(nn::BatchNorm1d(5));
  Tensor table_ = variable({20, 5});
  Tensor shift_ = randn({5}, DType::f64), memory_ = ones({5}, DType::f64);
  Tensor kept_ = zeros({5}, DType::f64), buffer_ = zeros({rows_ * 5}, DType::f64);
  optim::Adam adam_{nn::parameters_of(layer_, norm_, table_),
                    {.lr = 0.01, .eps = 1e-3, .lazy = true}};
};

enum class Way : uint8_t { plain, compiled, compiled_anew };

// The state after each call.
Tensor history_of(uint32_t seed, int64_t rows, int calls, Way way, int64_t* replays = nullptr) {
  manual_seed(seed);
  ChangingProgram program(seed, rows);
  const auto step = [&](const Tensor& x, const Knobs& knobs) { return program.step(x, knobs); };
  const auto compiled = compile(step);
  std::mt19937 random(seed);
  Knobs knobs;
  Inputs history;
  for (int call = 0; call < calls; ++call) {
    if (random() % 3 == 0) knobs.number = static_cast<double>(random() % 7) / 4 - 0.25;
    if (random() % 9 == 0) knobs.index = static_cast<int>(random() % 3);
    if (random() % 5 == 0) knobs.branches = random() % 2 == 0 ? 0 : 1 << random() % 4;
    if (random() % 11 == 0) program.rebind();
    knobs.has_hook = random() % 23 == 0;
    const Tensor x = randn({rows + (random() % 13 == 0 ? 1 : 0), 5}, DType::f64);
    const Tensor loss = way == Way::plain      ? step(x, knobs)
                        : way == Way::compiled ? compiled(x, knobs)
                                               : compile(step)(x, knobs);
    history.push_back(concat({flatten(loss.detach()), program.state()}));
  }
  if (replays) *replays += compiled.stats().replays;
  return stack(history);
}

}  // namespace

TEST_CASE("a small random program agrees with plain f, whatever changes at whichever call") {
  int64_t replays = 0;
  for (uint32_t seed = 0; seed < 90; ++seed) {
    INFO("seed " << seed);
    const Tensor expected = history_of(seed, 6, 40, Way::plain);
    const Tensor compiled = history_of(seed, 6, 40, Way::compiled, &replays);
    REQUIRE(near(compiled, expected, 1e-9));
    REQUIRE(same(compiled, history_of(seed, 6, 40, Way::compiled_anew)));
  }
  CHECK(replays > 90 * 10);
}

TEST_CASE("so does a large one, and the bits of neither depend on the calls before") {
  for (uint32_t seed = 100; seed < (SPOOL_SANITIZED ? 104 : 124); ++seed) {
    INFO("seed " << seed);
    const int64_t rows = seed % 2 == 0 ? 6553 : 20'000;  // the first is large only with a row more
    const Tensor compiled = history_of(seed, rows, 14, Way::compiled);
    REQUIRE(near(compiled, history_of(seed, rows, 14, Way::plain), 1e-9));
    REQUIRE(same(compiled, history_of(seed, rows, 14, Way::compiled_anew)));
  }
}
