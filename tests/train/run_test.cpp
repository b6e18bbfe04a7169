#include <spool/train.h>

#include <sys/wait.h>
#include <unistd.h>

#include <cmath>
#include <csignal>

#include "support/testing.h"

namespace {

struct Arguments {
  Arguments(std::initializer_list<std::string> given) : texts(given) {
    texts.insert(texts.begin(), "program");
    for (std::string& text : texts) pointers.push_back(text.data());
  }
  int count() const { return static_cast<int>(pointers.size()); }

  std::vector<std::string> texts;
  std::vector<char*> pointers;
};

// The weight at the end of a small script.
Tensor weight_after_run(Arguments arguments) {
  Run run(arguments.count(), arguments.pointers.data(), CommandLine("Fits a line."));
  nn::DataLoader loader({randn({20, 3}), randn({20, 1})}, {.batch_size = 8, .shuffle = true});
  nn::Sequential net(nn::Dropout(), nn::Linear(3, 1));
  optim::Adam adam(net.parameters());
  const auto step = run.compile([&](const Tensor& x, const Tensor& y) {
    adam.zero_grad();
    const Tensor loss = mse_loss(net(x), y);
    loss.backward();
    adam.step();
    return loss;
  });
  run.resume(net, adam, loader, 3);
  while (!run.done()) {
    for (const auto& [x, y] : loader) {
      run.record(step(x, y));
      if (run.done()) break;
    }
  }
  CHECK(refuses<ValueError>([&] { run.record(tensor(1.0)); }, {"done()"}));
  return net.get_parameter("1.weight").detach();
}

}  // namespace

TEST_CASE("a command line reads numbers, text, flags and words") {
  double rate = 1;
  int count = 2;
  std::string name;
  bool loud = false;
  CommandLine options("Does things.", "[WORD]...");
  options.option("--rate", rate, "").option("--count", count, "", 1).option("--name", name, "");
  options.flag("--loud", loud, "");
  const auto parse = [&](Arguments given) {
    return options.parse(given.count(), given.pointers.data());
  };
  CHECK(parse({"--rate=1e-3", "one", "--name", "a=b", "--loud", "two"}) ==
        std::vector<std::string>{"one", "two"});
  CHECK(std::tuple(rate, count, name, loud) == std::tuple(1e-3, 2, "a=b", true));

  for (const char* wrong : {"0", "1.5", "", "99999999999"})
    CHECK(refuses<ValueError>([&] { parse({"--count", wrong}); }, {"whole number of at least 1"}));
  CHECK(refuses<ValueError>([&] { parse({"--rate", "nan"}); }, {"\"nan\""}));
  CHECK(refuses<ValueError>([&] { parse({"--rate"}); }, {"needs a value"}));
  CHECK(refuses<ValueError>([&] { parse({"--quiet"}); }, {"no option \"--quiet\""}));
  CHECK(refuses<ValueError>([&] { options.flag("--rate", loud, ""); }, {"already"}));
}

TEST_CASE("a Run that stops and goes on ends on the bits of an unbroken one") {
  const TemporaryFolder folder;
  const std::string path = folder.path("run.safetensors");
  const Tensor unbroken = weight_after_run({});
  CHECK_FALSE(same(weight_after_run({"--checkpoint", path, "--steps", "4"}), unbroken));
  CHECK(refuses([&] { weight_after_run({"--checkpoint", path, "--seed", "1"}); }, {"--seed 0"}));
  CHECK(same(weight_after_run({"--checkpoint", path}), unbroken));
  CHECK(near(weight_after_run({"--eager"}), unbroken));
}

namespace {

// Fits a line, and calls `after` with each step's number until that returns false.
void fit_until(
    const std::string& path, FunctionRef<bool(int64_t, nn::Linear&)> after,
    FunctionRef<void()> at_end = [] {}) {
  Arguments arguments = {"--checkpoint", path};
  Run run(arguments.count(), arguments.pointers.data(), CommandLine("Fits a line."));
  {
    nn::Linear layer(2, 1);
    optim::SGD sgd(layer.parameters());
    run.resume(layer, sgd, 1000);
    do {
      sgd.zero_grad();
      const Tensor loss = sum(square(layer(ones({1, 2}))));
      loss.backward();
      sgd.step();
      run.record(loss);
    } while (!run.done() && after(run.step(), layer));
  }
  at_end();
}

int64_t saved_step(const std::string& path) {
  return nn::Checkpoint::read(path, "step").at("step").item<int64_t>();
}

int status_of_child(FunctionRef<void()> body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    body();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

}  // namespace

TEST_CASE("a Run that is left early saves its last step, though the model is gone") {
  const TemporaryFolder folder;
  fit_until(folder.path("run"), [](int64_t step, nn::Linear& /*layer*/) { return step < 50; });
  CHECK(saved_step(folder.path("run")) == 50);
}

TEST_CASE("a signal ends a Run that has left its loop, and a second one does so at once") {
  const TemporaryFolder folder;
  const auto fifty = [](int64_t step, nn::Linear& /*layer*/) { return step < 50; };
  CHECK(status_of_child([&] {
          fit_until(folder.path("once"), fifty, [] { std::raise(SIGTERM), pause(); });
        }) == 128 + SIGTERM);
  CHECK(saved_step(folder.path("once")) == 50);
  CHECK(status_of_child([&] {
          fit_until(folder.path("twice"), fifty,
                    [] { std::raise(SIGINT), std::raise(SIGINT), _exit(1); });
        }) == 128 + SIGINT);
}

TEST_CASE("a Run that diverges stops, and keeps its good checkpoint") {
  const TemporaryFolder folder;
  const std::string path = folder.path("run");
  for (const int64_t last_good : {20, 999}) {
    const auto spoil = [&](int64_t step, nn::Linear& layer) {
      if (step == last_good && step == 20) layer.bias.assign(NAN);
      // The last loss is still finite, but its gradient is not.
      if (step == last_good) layer.bias.register_hook([](const Tensor& g) { return g * NAN; });
      return true;
    };
    CHECK(refuses<ValueError>([&] { fit_until(path, spoil); }, {"diverged", "stays as it was"}));
    CHECK(all(isfinite(nn::Checkpoint::read(path, "model").at("bias"))).item<bool>());
  }
}
