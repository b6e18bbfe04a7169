// Writes an Operator with a typical mistake, has gradcheck find it inside a network, and fixes it.
#include <spool/train.h>

using namespace spool;

namespace {

// y = x * gain, with one gain for each column.
struct Gain : Operator {
  std::string_view name() const override { return "Gain"; }

  Tensor forward(Inputs in) override {
    save(in[0]);
    save(in[1]);
    return in[0] * in[1];
  }

  // The mistake: every row uses the gain, so the rows' gradients add up. They are not averaged.
  Gradients backward(const Tensor& grad) override {
    return {grad * saved(1), mean(grad * saved(0), 0)};
  }
};

struct FixedGain : Gain {
  Gradients backward(const Tensor& grad) override {
    return {grad * saved(1), sum(grad * saved(0), 0)};
  }
};

template <class Op>
struct Net : nn::Layer {
  nn::Linear& hidden = add("hidden", nn::Linear(4, 6));
  Tensor gain = parameter("gain", 1 + rand({6}));
  nn::Linear& out = add("out", nn::Linear(6, 3));

  Tensor forward(const Tensor& x) override {
    const Tensor h = record<Op>({tanh(hidden(x)), gain}).set_name("h");
    return out(relu(h));
  }
};

template <class Op>
bool check_network(const std::string& html) {
  Net<Op> net;
  const Tensor x = randn({8, 4});
  const Tensor labels = randint(0, 3, {8});
  const auto loss = [&] { return cross_entropy(net(x), labels); };
  if (!html.empty()) {
    const DebugMode debug;
    save_html(html, loss());
  }
  const GradcheckReport report = gradcheck(loss, net.parameters(), {.order = 2});
  fmt::print("{}\n", report);
  return static_cast<bool>(report);
}

}  // namespace

int main(int argc, char** argv) try {
  std::string html;
  CommandLine("Finds and fixes a mistake in a custom Operator.")
      .option("--html", html, "also write the fixed network's backward pass as a page")
      .parse(argc, argv);
  fmt::print("With the mistake:\n");
  const bool found = !check_network<Gain>("");
  fmt::print("\nWith sum in place of mean:\n");
  return check_network<FixedGain>(html) && found ? EXIT_SUCCESS : EXIT_FAILURE;
} catch (const std::exception& error) {
  return report_error(error);
}
