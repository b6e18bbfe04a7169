// Sorts the nodes of a generated graph into their communities, by attention over its edges. A
// node's own features say little, and few nodes have a label.
#include <spool/train.h>

using namespace spool;

namespace {

constexpr int64_t nodes = 2000;
constexpr int64_t communities = 5;
constexpr int64_t feature_count = 16;

struct Graph {
  Tensor features;          // [nodes, feature_count]
  Tensor labels;            // [nodes]
  Tensor sources, targets;  // [edges]
};

// Node i is in community i % communities. Seven edges in ten stay within one.
Graph draw_graph() {
  const Tensor all = arange(nodes);
  const Tensor first = repeat_interleave(all, 5, 0);
  const Tensor anyone = randint(0, nodes, first.shape());
  const Tensor fellow = anyone - anyone % communities + first % communities;
  const Tensor second = where(rand(first.shape()) < 0.7, fellow, anyone);

  const Tensor labels = all % communities;
  const Tensor centres = normalize(randn({communities, feature_count}), 1);
  return {centres[labels] + randn({nodes, feature_count}), labels, concat({first, second, all}),
          concat({second, first, all})};
}

// Each node takes a weighted mean of its neighbours' messages, in several heads.
struct GraphAttention : nn::Module {
  GraphAttention(int64_t in, int64_t heads, int64_t width)
      : project(add("project", nn::Linear(in, heads * width))),
        as_source(parameter("as_source", 0.1 * randn({heads, width}))),
        as_target(parameter("as_target", 0.1 * randn({heads, width}))) {}

  Tensor operator()(const Tensor& x, const Graph& graph) {
    const Tensor messages = unflatten(project(x), 1, as_source.shape());
    const Tensor scores = leaky_relu(
        sum(messages * as_source, -1)[graph.sources] + sum(messages * as_target, -1)[graph.targets],
        0.2);
    const Tensor weights = segment_softmax(scores, graph.targets, nodes);
    const Tensor sent = messages[graph.sources] * weights[{ellipsis, new_axis}];
    return flatten(segment_pool(sent, graph.targets, nodes, Pool::sum), 1);
  }

  nn::Linear& project;
  Tensor as_source, as_target;
};

struct Classifier : nn::Module {
  GraphAttention& first = add("first", GraphAttention(feature_count, 4, 8));
  GraphAttention& second = add("second", GraphAttention(32, 1, communities));

  Tensor operator()(const Graph& graph) {
    return second(dropout(elu(first(graph.features, graph)), 0.3, is_training()), graph);
  }
};

}  // namespace

int main(int argc, char** argv) try {
  Run run(argc, argv, CommandLine("Trains a graph attention network on a generated graph."));

  const Graph graph = draw_graph();
  const Tensor has_label = rand({nodes}) < 0.1;
  const Tensor known = flatten(nonzero(has_label));

  Classifier net;
  optim::AdamW adam(net.parameters(), {.lr = 1e-2});
  const auto step = run.compile([&] {
    adam.zero_grad();
    const Tensor loss = cross_entropy(net(graph)[known], graph.labels[known]);
    loss.backward();
    adam.step();
    return loss;
  });
  run.resume(net, adam, run.steps().value_or(100));
  while (!run.done()) run.record(step());

  const NoGrad no_grad;
  net.eval();
  const auto percent = [&](const Tensor& guesses) {
    return 100 * mean(cast(equal(guesses, graph.labels)[!has_label], DType::f32)).item<double>();
  };
  const Tensor centres =
      segment_pool(graph.features[known], graph.labels[known], communities, Pool::mean);
  fmt::print("accuracy on the other nodes {:.1f}% (by their own features alone: {:.1f}%)\n",
             percent(argmax(net(graph), 1)), percent(argmin(cdist(graph.features, centres), 1)));
} catch (const std::exception& error) {
  return report_error(error);
}
