// Writes a small model whose names would steer a terminal, or end the script of a page.
#include <spool/onnx/detail/wire/wire.h>
#include <spool/spool.h>

using namespace spool;

int main(int argc, char** argv) {
  if (argc != 2) return EXIT_FAILURE;
  const std::string odd = "\x1b[2J</script><script>";
  const std::string x = "x" + odd, weight = "weight" + odd;
  detail::onnx::Graph graph;
  graph.opset = 17;
  graph.inputs = {{x, DType::f32, {{{.name = "batch" + odd}, {3}}}},
                  {"ids", DType::i64, std::vector<onnx::Axis>{{1}}}};
  graph.outputs = {{"y", DType::f32, {{{}, {4}}}}};
  graph.initializers = {{weight, randn({3, 4})}, {"table", randn({5, 4})}};
  graph.nodes = {{.op = "MatMul", .inputs = {x, weight}, .outputs = {"a"}, .name = "node" + odd},
                 {.op = "Gather", .inputs = {"table", "ids"}, .outputs = {"b"}},
                 {.op = "Add", .inputs = {"a", "b"}, .outputs = {"c"}},
                 {.op = "Softmax", .inputs = {"c"}, .outputs = {"y"}}};
  detail::onnx::write_graph(argv[1], graph);
}
