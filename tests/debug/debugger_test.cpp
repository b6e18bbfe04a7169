// DebugMode and the console.
#include <cmath>
#include <sstream>

#include "support/testing.h"
#include "support/wrong_operator.h"

namespace {

std::string this_file_at(int line) {
  return SPOOL_WITH_LIBDW ? fmt::format("at debugger_test.cpp:{}", line)
                          : "(build spool with libdw to see its line)";
}

std::string console_session(const Tensor& y, const std::string& script) {
  std::istringstream input(script);
  std::ostringstream output;
  debug_backward(y, input, output);
  return output.str();
}

}  // namespace

TEST_CASE("in DebugMode each step knows the user's line, through operators and modules") {
  nn::Sequential net(nn::Linear(2, 2));
  const Tensor a = variable({2}, DType::f32);
  const Tensor outside = a * 2;
  const DebugMode debug;
  const int line = __LINE__;
  const Tensor product = outside * a;
  const Tensor y = sum(net(product));

  Stepper stepper(y);
  CHECK(stepper.run_to_op("Linear").where == site(fmt::format("debugger_test.cpp:{}", line + 2)));
  CHECK(stepper.run_to_op("Mul").where == site(fmt::format("debugger_test.cpp:{}", line + 1)));
  CHECK(stepper.run_to_op("Mul").where.empty());
}

TEST_CASE("the first NaN of a forward pass throws, with the op, the line and the inputs") {
  const Tensor x = tensor({4, 0, -1}).set_name("x");
  {
    const DebugMode debug;
    const auto attempt = [&] { exp(sqrt(x)); };
    const std::string line = this_file_at(__LINE__ - 1);
    CHECK(refuses<NanError>(
        attempt, {"Sqrt " + line, "forward", "\"x\": float32 [3], from -1 to 4, 1 zero"}));
  }
  CHECK(any(isnan(sqrt(x))).item<bool>());
}

TEST_CASE("the first NaN of a backward pass throws, with the forward line") {
  const Tensor x = tensor({0, 1}).set_requires_grad();
  const DebugMode debug;
  const std::string line = this_file_at(__LINE__ + 1);
  const Tensor y = sum(sqrt(x * 0));
  CHECK(refuses<NanError>([&] { y.backward(); }, {"Mul " + line, "backward", "2 NaN"}));
  CHECK_FALSE(x.grad().defined());
}

TEST_CASE(
    "DebugMode warns once for a line that stretches both operands, and of a NaN from outside") {
  std::vector<std::string> warnings;
  const DebugMode debug({.on_warning = [&](const std::string& text) { warnings.push_back(text); }});
  // Where lines are not known, a place is known by its shapes.
  const std::array sizes = SPOOL_WITH_LIBDW ? std::array{3, 4, 5} : std::array{3, 3, 3};
  const int line = __LINE__ + 1;
  for (const int64_t rows : sizes) ones({rows, 1}) - ones({rows});
  ones({3, 1}) * ones({1, 3});
  ones({3, 2}) + ones({2});
  matmul(ones({2, 3, 1}), ones({1, 3}));
  REQUIRE(warnings.size() == 1);
  CHECK(contains(warnings[0],
                 "Sub " + this_file_at(line) + " stretches both [3, 1] and [3], to [3, 3]"));

  exp(exp(tensor({NAN})));
  REQUIRE(warnings.size() == 2);
  CHECK(contains(warnings[1], "was given a NaN"));
}

TEST_CASE("what DebugMode keeps goes with the tape") {
  const Tensor x = variable({100});
  const int64_t before = live_bytes();
  {
    const DebugMode debug;
    grad(sum(grad(sum(tanh(x) * x), {x}, {.create_graph = true})[0]), {x});
  }
  CHECK(live_bytes() == before);
}

TEST_CASE("the console steps, breaks, prints and checks") {
  const Tensor x = tensor({{1, 2}, {3, 4}}).set_requires_grad().set_name("x");
  const Tensor b = tensor({10, 20}).set_requires_grad().set_name("my bias");
  const DebugMode debug;
  const Tensor h = (x * 2 + b).set_name("h");
  const std::string text = console_session(sum(h * h),
                                           "help\nlist\ngrad h\n\nbreak add\nbreak x\nc\nprint "
                                           "in1\ngrad my bias\np h\ncheck 2\ncontinue\nc\nquit\n");
  for (const std::string& part : std::vector<std::string>{
           "check [all] [2]", site("3  Add \"h\" [2, 2]  debugger_test.cpp:"),
           "has no complete gradient yet", "step 1/4: Sum",
           site("Stopped at Add.\nstep 3/4: Add at debugger_test.cpp:"), "rule  da = sum_to(g, a)",
           "summed over axes [0]  (leaf complete)", "tensor([10., 20.])", "tensor([ 56., 104.])",
           "[[12., 24.]", "gradcheck passed, to second order.", "Stopped at \"x\"",
           "The pass is over"}) {
    CHECK(contains(text, part));
  }
  CHECK(same(x.grad(), 4 * h.detach()));
}

TEST_CASE("the console answers a mistake with the nearest names, and goes on") {
  const Tensor x = tensor({1, 2}).set_requires_grad().set_name("weights");
  const std::string text = console_session(
      sum(tanh(x)),
      "contnue\nbreak tahn\nprint wieghts\nnext -3\n\x1b[2J\r\nnext\r\ncheck\nprint out0");
  for (const char* part : {R"(no command "contnue". Did you mean "continue"?)",
                           "Did you mean \"Tanh\"", "Did you mean \"weights\"?", "count of steps",
                           R"("\x1b[2J")", "step 1/2", "did not keep its inputs", "was not kept"}) {
    CHECK(contains(text, part));
  }
  CHECK(x.grad().defined());  // the input ended, so the pass ran on
}

TEST_CASE("the console stops at a NaN instead of throwing") {
  const auto poisoned = [] { return sum(sqrt((exp(zeros({2}).set_requires_grad()) - 1) * 0)); };
  CHECK(contains(console_session(poisoned(), "break nan\ncontinue"),
                 "Stopped at a new NaN.\nstep 3/5: Mul"));
  const DebugMode debug;
  CHECK(contains(console_session(poisoned(), "continue"), "Stopped at a new NaN."));
}

TEST_CASE("an error in a step is shown in the console, and then reaches the program") {
  Tensor x = variable({2});
  const Tensor y = sum(sin(x));
  {
    const NoGrad off;
    x.assign(0);
  }
  std::istringstream input("continue\nnext\nhelp");
  std::ostringstream output;
  CHECK(refuses<TapeError>([&] { debug_backward(y, input, output); }, {"Sin"}));
  CHECK(contains(output.str(), "has been written to"));
}

TEST_CASE("DebugMode also watches writes in place, sums of gradients and comparisons") {
  std::vector<std::string> warnings;
  const DebugMode debug({.on_warning = [&](const std::string& text) { warnings.push_back(text); }});
  Tensor x = zeros({2});
  CHECK(refuses<NanError>([&] { x /= x; }, {"Div"}));
  x.set_requires_grad();
  CHECK(refuses<NanError>([&] { sum(sqrt(x) - sqrt(x)).backward(); }, {"Accumulate", "backward"}));
  equal(ones({3, 1}), ones({3}));
  REQUIRE(warnings.size() == 1);
  CHECK(contains(warnings[0], "equal " + site("at debugger_test.cpp")));
}

TEST_CASE("check all marks the wrong step and goes to it") {
  const std::string text = console_session(loss_with_a_wrong_step(), "check all\ncheck\nstep\n");
  for (const char* part :
       {"3  Tripler [3]", "<- wrong", "Checked 4 of 4 steps: 1 wrong", "random incoming gradient",
        "step 3/4: Tripler", "is 1.5 times", "step 4/4: Sin"}) {
    CHECK(contains(text, part));
  }
  CHECK(contains(console_session(loss_with_a_wrong_step(), "next 4\ncheck all\n"),
                 "step 3/4: gradcheck failed"));
  CHECK(contains(console_session(sum(variable({2})), "check all\n"), "Checked 0 of 1 steps"));
  const DebugMode debug;
  CHECK(contains(console_session(sum(relu(variable({9}))), "check all 2\n"),
                 "2 of 2 steps: 0 wrong"));
}
