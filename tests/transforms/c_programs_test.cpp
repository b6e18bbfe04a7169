// Writes C programs for scripts/check-c.sh to compile and run. Each holds some saved headers
// against what spool itself has computed.
#include <fmt/ranges.h>

#include <fstream>

#include "core/graph/random_program.h"
#include "core/kernels/instruction_table.h"

namespace {

using Saved = std::function<std::vector<Tensor>(Inputs)>;

class CProgram {
 public:
  explicit CProgram(std::string name)
      : folder_(std::getenv("SPOOL_C_PROGRAMS")), name_(std::move(name)) {
    std::filesystem::create_directories(folder_);
  }
  CProgram(const CProgram&) = delete;
  CProgram& operator=(const CProgram&) = delete;
  ~CProgram() {
    std::ofstream(folder_ / (name_ + ".c")) << "#include \"expect.h\"\n"
                                            << functions_ << "int main(void) {\n"
                                            << calls_ << "  return failures != 0;\n}\n";
  }

  // Saves f, and then calls it with each list of arguments, on both sides. A call that throws has
  // to fail in C.
  void add(const std::string& label, const Saved& f, const std::vector<Inputs>& calls,
           double tolerance = 2e-5, const TensorMap& state = {}) {
    INFO(label);
    const std::string name = fmt::format("{}_{}", name_, count_++);
    save_c(folder_ / (name + ".h"), f, calls[0]);
    std::string body;
    for (const Inputs& arguments : calls) body += call(name, label, f, arguments, tolerance);
    for (const auto& [key, x] : state) {
      body += fmt::format(
          "  {{\n{}    EXPECT(\"{}: {}\", (const {}*){}_find(&state, \"{}\", NULL), last, {}, "
          "{});\n  }}\n",
          array_of("last", x), label, key, type_of(x), name, key, x.numel(), tolerance);
    }
    functions_ += fmt::format(
        "#include \"{0}.h\"\nstatic void try_{0}(void) {{\n  static {0}_state state;\n  "
        "{0}_init(&state);\n{1}}}\n",
        name, body);
    CHECK(std::filesystem::exists(folder_ / (name + ".h")));
    calls_ += fmt::format("  try_{}();\n", name);
  }

 private:
  static std::string_view type_of(const Tensor& x) {
    return x.dtype() == DType::f32   ? "float"
           : x.dtype() == DType::f64 ? "double"
           : x.dtype() == DType::i64 ? "int64_t"
           : x.dtype() == DType::i32 ? "int32_t"
                                     : "uint8_t";
  }

  static std::string array_of(const std::string& name, const Tensor& x) {
    std::vector<std::string> numbers;
    for (const double each :
         is_floating(x.dtype()) ? x.to_vector<double>() : std::vector<double>()) {
      numbers.push_back(std::isfinite(each)
                            ? fmt::format("{:a}{}", each, x.dtype() == DType::f32 ? "f" : "")
                            : fmt::format("({}){}", type_of(x),
                                          std::isnan(each) ? "NAN"
                                          : each > 0       ? "INFINITY"
                                                           : "-INFINITY"));
    }
    for (const int64_t each :
         is_floating(x.dtype()) ? std::vector<int64_t>() : x.to_vector<int64_t>())
      numbers.push_back(each == INT64_MIN ? "INT64_MIN" : std::to_string(each));
    numbers.emplace_back("0");
    return fmt::format("    static const {} {}[] = {{{}}};\n", type_of(x), name,
                       fmt::join(numbers, ", "));
  }

  std::string call(const std::string& name, const std::string& label, const Saved& f,
                   const Inputs& arguments, double tolerance) {
    std::string arrays, passed, checks;
    for (size_t i = 0; i < arguments.size(); ++i) {
      arrays += array_of(fmt::format("x{}", i), arguments[i]);
      passed += fmt::format(", x{}", i);
    }
    int status = 0;
    try {
      results_ = compile(f)(arguments);  // which undoes a call that fails
    } catch (const IndexError&) {
      status = 1;
    }
    for (size_t i = 0; i < results_.size(); ++i) {
      const Tensor& y = results_[i];
      arrays += array_of(fmt::format("expected{}", i), status == 0 ? y : zeros_like(y));
      arrays += fmt::format("    static {} y{}[{}];\n", type_of(y), i, y.numel() + 1);
      passed += fmt::format(", y{}", i);
      checks += fmt::format("    EXPECT(\"{0}: result {1}\", y{1}, expected{1}, {2}, {3});\n",
                            label, i, y.numel(),
                            y.dtype() == DType::f64   ? tolerance * 1e-6
                            : y.dtype() == DType::f32 ? tolerance
                                                      : 0);
    }
    return fmt::format("  {{\n{}    require({}_run(&state{}) == {}, \"{}: the status\");\n{}  }}\n",
                       arrays, name, passed, status, label, checks);
  }

  std::filesystem::path folder_;
  std::string name_, functions_, calls_;
  std::vector<Tensor> results_;
  int count_ = 0;
};

std::vector<Inputs> drawn(int count, FunctionRef<Inputs()> draw) {
  std::vector<Inputs> all;
  while (count-- > 0) all.push_back(draw());
  return all;
}

// Its random numbers are drawn in C too, so that nothing is a constant.
TEST_CASE("the table of instructions is written as C") {
  for (const auto& dtypes : {std::vector{DType::f32},
                             {DType::f64},
                             {DType::i32, DType::i64, DType::u8, DType::boolean}}) {
    CProgram program(fmt::format("table_{}", dtypes[0]));
    for (const auto& [name, compute] : table::cases(dtypes)) {
      // These are refused, are left out of a saved program, and have a test below.
      if (name.starts_with("factorisations") || name.starts_with("a checksum") ||
          name.starts_with("optimizer"))
        continue;
      program.add(name, [&run = compute](const Inputs& /*none*/) { return run(); }, {{}});
    }
  }
}

TEST_CASE("random programs are written as C") {
  CProgram program("random");
  for (uint32_t seed = 0; seed < 12; ++seed) {
    const ProgramSizes sizes{2 + seed % 5, 1 + seed * 5 % 19, 12,
                             seed % 3 == 0 ? DType::f32 : DType::f64};
    RandomProgram f(seed, sizes);
    const auto calls = drawn(3, [&] {
      return Inputs{randn({sizes.rows, sizes.columns}, sizes.dtype),
                    randn({sizes.rows, sizes.columns}, sizes.dtype)};
    });
    f(calls[0][0], calls[0][1]);  // gradients that add up are there from now on
    program.add(
        fmt::format("seed {}", seed), [&](const Inputs& x) { return f(x[0], x[1]); }, calls, 1e-3);
  }
}

// These two also run on other machines.
TEST_CASE("a streaming network and a training step are written as C") {
  nn::LSTM lstm(1, 16);
  nn::Linear head(16, 1);
  nn::RecurrentState state{zeros({1, 1, 16}).set_name("hidden"), zeros({1, 1, 16})};
  const auto stream = [&](const Inputs& x) {
    const NoGrad untracked;
    const auto [y, next] = lstm.step(x[0], state);
    state.hidden.assign(next.hidden);
    state.cell.assign(next.cell);
    return std::vector{head(y)};
  };
  CProgram("streaming")
      .add("an LSTM", stream, drawn(20, [] { return Inputs{randn({1, 1})}; }), 2e-5,
           {{"hidden", state.hidden}});

  nn::Sequential net(nn::Linear(2, 16), nn::Tanh(), nn::Dropout(0.1), nn::Linear(16, 16),
                     nn::Tanh(), nn::Linear(16, 3));
  optim::Adam adam(net.parameters(), {.lr = 0.01});
  const auto step = [&](const Inputs& x) {
    return std::vector{adam.step([&] {
      const Tensor loss = cross_entropy(net(x[0]), x[1]);
      loss.backward();
      return loss;
    })};
  };
  std::vector<Inputs> batches =
      drawn(12, [] { return Inputs{randn({32, 2}), randint(0, 3, {32})}; });
  step(batches[0]);
  batches[5][1][7] = 3;
  TensorMap wanted = net.state_dict();
  wanted["state.2.exp_avg"] = adam.state_dict().at("state.2.exp_avg");
  CProgram("training").add("Adam", step, batches, 1e-4, wanted);
}

TEST_CASE("optimizers, caches and odd tensors are written as C") {
  CProgram program("state");
  const auto train = [&](const std::string& label, const auto& make) {
    nn::Embedding words(300, 5);
    nn::Sequential net(nn::Linear(5, 7), nn::BatchNorm1d(7), nn::GELU(),
                       nn::Linear(7, 2, {.bias = false}));
    net.get_parameter("0.bias").set_requires_grad(false);  // its gradient is all rounding
    auto optimizer = make(nn::parameters_of(words, net));
    const auto step = [&](const Inputs& x) {
      const Tensor loss = mean(square(net(words(x[0])) - 1));
      loss.backward();
      optimizer.step();
      optimizer.zero_grad();
      return std::vector{loss};
    };
    TensorMap wanted = net.state_dict();
    wanted.erase("0.bias");
    program.add(label, step, drawn(4, [] { return Inputs{randint(0, 9, {6})}; }), 2e-4, wanted);
  };
  using List = const std::vector<Tensor>&;
  train("SGD", [](List all) { return optim::SGD(all, {.lr = 0.1}); });
  train("momentum", [](List all) {
    return optim::SGD(all, {.lr = 0.1, .momentum = 0.9, .weight_decay = 0.1, .nesterov = true});
  });
  train("AMSGrad", [](List all) {
    return optim::Adam(all, {.beta1 = 0, .weight_decay = 0.1, .amsgrad = true});
  });
  train("lazy AdamW", [](List all) { return optim::AdamW(all, {.lazy = true}); });
  train("RMSprop",
        [](List all) { return optim::RMSprop(all, {.momentum = 0.5, .centered = true}); });
  train("Adagrad", [](List all) { return optim::Adagrad(all); });

  // The second index follows from state that has been written by then.
  Tensor keys = zeros({4, 3}), place = zeros({1}, DType::i64);
  const auto cached = [&](const Inputs& x) {
    keys[place] = x[0];
    place += x[1];
    return std::vector{matmul(keys[place] + x[0], transpose(keys, 0, 1))};
  };
  const auto moving = [](int64_t by) { return Inputs{randn({1, 3}), integers({by})}; };
  program.add("a cache", cached, {moving(1), moving(1), moving(7), moving(1), moving(-2)});

  const Tensor half = cast(randn({6, 5}), DType::f16), brain = cast(randn({9, 5}), DType::bf16);
  Tensor mask;
  const auto odd = [&](Inputs x) {
    if (!mask.defined()) mask = tril(ones({12, 12}));
    Tensor own = tensor({1.5, -2.0});
    own += x[0][{0, Slice{0, 2}}];
    x[0] = clone(x[0]);
    x[0] *= 2;
    const Tensor rounded = cast(cast(cast(x[0], DType::f16), DType::bf16), DType::f32);
    return std::vector{linear(x[0], half),
                       cast(embedding(brain, x[1]), DType::f32),
                       rounded,
                       own,
                       sum(mask * x[0][{0, 0}], 1),
                       x[1],
                       zeros({0, 2}),
                       inverse(eye(2) * 4),
                       vmap([](const Tensor& row) { return row + rand({5}); })(x[0])};
  };
  program.add("odd tensors", odd,
              drawn(2, [] { return Inputs{randn({2, 5}), randint(0, 9, {3})}; }));
}

}  // namespace

TEST_CASE(
    "signals, distributions, ragged attention and an Operator of one's own are written as C") {
  struct Cube : Operator {
    std::string_view name() const override { return "Cube"; }
    Tensor forward(Inputs in) override { return save(in[0]), in[0] * square(in[0]); }
    Gradients backward(const Tensor& grad) override { return {3 * grad * square(saved(0))}; }
  };
  nn::TransformerEncoderLayer block(8, 2);
  block.eval();
  const Tensor kernel = randn({2, 1, 2, 2, 2});
  const auto mixed = [&](const Inputs& x) {
    const Tensor rows = with_lod(x[0], Lod::from_lengths({{2, 0, 4}})),
                 positive = square(x[0]) + 0.5;
    const Tensor gram = matmul(x[0], transpose(x[0])) + eye(6);
    const distributions::Gamma gamma(positive, 2);
    const StftOptions frames = {.hop = 4, .window = hann_window(12)};
    return std::vector{sequence_pool(block(record<Cube>({rows / 2})), Pool::mean),
                       istft(stft(flatten(x[0]), 12, frames) * 2, 12, frames),
                       gamma.log_prob(gamma.sample()) + erfinv(tanh(x[0] / 2)) + log_ndtr(x[0]),
                       cholesky_solve(x[0], try_cholesky(gram).lower),
                       matrix_exp(gram / 20),
                       max_pool3d(conv3d(reshape(x[0], {1, 3, 4, 4}), kernel), 2)};
  };
  CProgram("science").add("all", mixed, drawn(2, [] { return Inputs{randn({6, 8})}; }), 2e-4);
}
