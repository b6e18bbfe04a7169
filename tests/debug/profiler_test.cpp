#include <nlohmann/json.hpp>

#include <thread>

#include "support/testing.h"

namespace {

OpProfile profile_of(const Profiler& profiler, const std::string& name) {
  for (const OpProfile& op : profiler.ops()) {
    if (op.name == name) return op;
  }
  return {};
}

struct Awkward final : Operator {
  std::string_view name() const override { return "A \"name\"\n\xff"; }
  Tensor forward(Inputs in) override { return exp(in[0]); }
  Gradients backward(const Tensor& /*grad*/) override { throw ValueError("no gradient"); }
};

nlohmann::json slices_in(const Profiler& profiler) {
  const TemporaryFolder folder;
  profiler.save_trace(folder.path("trace.json"));
  const nlohmann::json trace = nlohmann::json::parse(read_file(folder.path("trace.json")));
  nlohmann::json slices = nlohmann::json::array();
  for (const auto& event : trace["traceEvents"]) {
    if (event["ph"] == "X") slices.push_back(event);
  }
  return slices;
}

}  // namespace

TEST_CASE("the profiler counts each Operator's calls, time and memory, both ways") {
  nn::Linear layer(30, 20);
  optim::SGD sgd(layer.parameters(), {.lr = 0.1});
  const Tensor x = randn({10, 30});
  Profiler profiler;
  for (int step = 0; step < 3; ++step) {
    sgd.zero_grad();
    sum(tanh(layer(x))).backward();
    sgd.step();
  }
  tanh(x);
  profiler.stop();
  tanh(x);

  const OpProfile activation = profile_of(profiler, "Tanh");
  CHECK(activation.forward.calls == 4);
  CHECK(activation.backward.calls == 3);
  CHECK(activation.forward.bytes == int64_t{4} * (3 * 200 + 300));
  CHECK(profile_of(profiler, "Linear").backward.bytes >= int64_t{4} * 3 * 620);
  CHECK(profile_of(profiler, "SGD").forward.calls == 3);
  CHECK(profiler.ops().size() == 4);
  CHECK(profiler.peak_bytes() >= 4 * x.numel());

  double total = 0;
  double previous = profiler.seconds();
  for (const OpProfile& op : profiler.ops()) {
    const double seconds = op.forward.seconds + op.backward.seconds;
    CHECK((seconds > 0 && seconds <= previous));
    total += previous = seconds;
  }
  CHECK(total <= profiler.seconds());
  CHECK(contains(fmt::format("{}", profiler), "\nLinear "));
}

TEST_CASE("the ops of a backward that creates a graph nest in the trace, and count once") {
  const Tensor x = variable({4});
  const Tensor y = sum(sigmoid(x));
  Profiler profiler;
  grad(y, {x}, {.create_graph = true});
  profiler.stop();
  CHECK(profile_of(profiler, "Sigmoid").backward.bytes < profile_of(profiler, "Mul").forward.bytes);

  double end = 0;
  int nested = 0;
  for (const auto& slice : slices_in(profiler)) {
    const double stop = slice["ts"].get<double>() + slice["dur"].get<double>();
    if (slice["name"] == "Sigmoid backward") end = stop;
    if (slice["name"] == "Mul") nested += stop <= end ? 1 : 0;
  }
  CHECK(nested == 2);
}

TEST_CASE("a user's Operator is one entry, whatever its name and although it throws") {
  const Tensor x = variable({4});
  const Profiler profiler;
  CHECK(refuses<ValueError>([&] { sum(record<Awkward>({x})).backward(); }, {"no gradient"}));
  CHECK(profile_of(profiler, "Exp").forward.calls == 0);
  CHECK(profile_of(profiler, std::string(Awkward().name())).backward.seconds > 0);
  CHECK(contains(to_string(profiler), R"(A \"name\"\n)"));
  CHECK(slices_in(profiler)[0]["name"] == "A \"name\"\n\uFFFD");
}

TEST_CASE("the trace has a limit, which the table states and goes past") {
  const Tensor x = randn({4});
  const Profiler profiler({.trace_calls = 2});
  for (int i = 0; i < 5; ++i) exp(x);
  std::thread([&] { exp(x); }).join();
  CHECK(profile_of(profiler, "Exp").forward.calls == 5);
  CHECK(slices_in(profiler).size() == 2);
  CHECK(contains(to_string(profiler), "first 2 of 5 calls"));
  CHECK(refuses<ValueError>([] { const Profiler wrong({.trace_calls = -1}); }, {"-1"}));
  CHECK(refuses<FileError>([&] { profiler.save_trace("/no/such/folder/a.json"); }, {"a.json"}));
}

TEST_CASE("a hook can stop the profiler") {
  const Tensor x = variable({4});
  Profiler profiler;
  x.register_hook([&](const Tensor& /*grad*/) { profiler.stop(); });
  sum(exp(x)).backward();
  exp(x);
  CHECK(profile_of(profiler, "Exp").forward.calls == 1);
}

TEST_CASE("the profiler works inside DebugMode, and around it") {
  const Tensor x = variable({4});
  const Profiler outer;
  const DebugMode debugging;
  const Profiler inner;
  CHECK(refuses<NanError>([&] { log(-abs(x)); }));
  CHECK(profile_of(outer, "Log").forward.calls == 1);
  CHECK(profile_of(inner, "Log").forward.calls == 1);
}

TEST_CASE("a Profiler or a DebugMode may be destroyed in a hook, or on another thread") {
  const Tensor x = variable({3});
  auto profiler = std::make_unique<Profiler>();
  auto debug = std::make_unique<DebugMode>();
  const Profiler outliving;
  const Tensor h = tanh(x);
  h.register_hook([&](const Tensor& /*grad*/) { profiler.reset(), debug.reset(); });
  sum(h).backward();
  CHECK(Stepper(sum(x)).next()->where.empty());

  profiler = std::make_unique<Profiler>();
  debug = std::make_unique<DebugMode>();
  std::thread other([&] { profiler.reset(), debug.reset(); });
  for (int i = 0; i < 100; ++i) sum(exp(x)).backward();
  other.join();
  const std::vector<OpProfile> ops = outliving.ops();
  CHECK(std::ranges::find(ops, "Exp", &OpProfile::name)->backward.calls == 100);

  std::thread([&] { profiler = std::make_unique<Profiler>(), exp(x); }).join();
  CHECK(profiler->ops().size() == 1);
}
