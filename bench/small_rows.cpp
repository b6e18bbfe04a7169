#include "small_rows.h"

#include <spool/spool.h>

#include <dlfcn.h>

#include <fstream>

#include "floors.h"
#include "stopwatch.h"

namespace bench {
namespace {

using namespace spool;

using Step = std::function<Tensor(const Inputs&)>;

struct SmallRow {
  Step step;
  Inputs arguments;
  Floor floor;
  Step saved = step;  // as C, where state has to be written to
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
  const auto step = [=](const Inputs& in) {
    adam->zero_grad();
    Tensor loss = mse_loss((*net)(in[0]), in[1]);
    loss.backward();
    adam->step();
    return loss;
  };
  return {step, {x, y}, floor(end_to_end(net->parameters(), {x, y}))};
}

SmallRow one_sample() {
  const auto net = perceptron<nn::Tanh>(8, 32, 4);
  const Tensor x = randn({1, 8});
  const auto step = [=](const Inputs& in) {
    const NoGrad untracked;
    return (*net)(in[0]);
  };
  return {step, {x}, one_sample_floor(end_to_end(net->parameters(), {x}))};
}

SmallRow streaming() {
  const auto lstm = std::make_shared<nn::LSTM>(1, 32);
  const auto head = std::make_shared<nn::Linear>(32, 1);
  const Tensor x = randn({1, 1});
  const auto step = [=](bool writes) {
    return [=, state = nn::RecurrentState{zeros({1, 1, 32}), zeros({1, 1, 32})}](
               const Inputs& in) mutable {
      const NoGrad untracked;
      auto [hidden, next] = lstm->step(in[0], state);
      if (writes) {
        state.hidden.assign(next.hidden), state.cell.assign(next.cell);
      } else {
        state = std::move(next);
      }
      return (*head)(hidden);
    };
  };
  return {step(false),
          {x},
          lstm_floor(end_to_end(lstm->parameters(), {head->weight, head->bias, x})),
          step(true)};
}

// The row's header, compiled by `cc -O3 -march=native` and loaded.
Floor saved_as_c(const SmallRow& row) {
  std::string folder = std::filesystem::temp_directory_path() / "spool-XXXXXX";
  if (!mkdtemp(folder.data())) throw FileError("cannot make {:?}", folder);
  const std::filesystem::path outer = std::filesystem::current_path();
  std::filesystem::current_path(folder);
  save_c("net.h", row.saved, row.arguments);
  std::ofstream("row.c")
      << "#include \"net.h\"\nstatic net_state state;\nvoid init(void) { net_init(&state); }\n"
      << "void run(const float* x, const float* y, float* out) { net_run(&state, x, "
      << (row.arguments.size() == 2 ? "y, " : "") << "out); }\n";
  const bool is_built =
      std::system("${CC:-cc} -O3 -march=native -shared -fPIC row.c -lm -o row.so") == 0;
  void* library = is_built ? dlopen((folder + "/row.so").c_str(), RTLD_NOW) : nullptr;
  std::filesystem::current_path(outer);
  std::filesystem::remove_all(folder);
  if (!library) throw ValueError("the saved header did not compile");
  reinterpret_cast<void (*)()>(dlsym(library, "init"))();
  return
      [run = reinterpret_cast<void (*)(const float*, const float*, float*)>(dlsym(library, "run")),
       x = row.arguments.front().to_vector<float>(), y = row.arguments.back().to_vector<float>(),
       out = std::array<float, 4>()]() mutable {
        run(x.data(), y.data(), out.data());
        return out[0];
      };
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
    const Floor in_c = saved_as_c(row);
    const auto eager = [&] { return row.step(row.arguments); };
    const auto compiled = compile(eager);
    for (int call = 0; call < 8; ++call) {
      const float own = compiled().to_vector<float>()[0], other = row.floor(), saved = in_c();
      if (!(std::abs(own - other) + std::abs(own - saved) < 1e-5))
        throw ValueError("{} gives {}, but its floor {} and its C {}", name, own, other, saved);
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
    std::vector<double> floors, times, ratios, ratios_of_c;
    for (int round = 0; round < rounds; ++round) {
      floors.push_back(time(row.floor));
      times.push_back(time(compiled));
      ratios.push_back(times.back() / floors.back());
      ratios_of_c.push_back(time(in_c) / floors.back());
    }
    fmt::print(
        "floor {:>6.3f} us   eager {:>6.3f} us   compiled {:>6.3f} us, {:.2f} times the floor   as "
        "C {:.2f} times\n",
        median(floors), time(eager), median(times), median(ratios), median(ratios_of_c));
  }
}

}  // namespace bench
