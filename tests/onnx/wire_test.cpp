#include <spool/onnx/detail/wire/wire.h>

#include <sys/stat.h>

#include "support/tensor_files.h"

namespace {
namespace wire_test {

namespace fs = std::filesystem;
using namespace spool::detail::onnx;

// Files are made by hand here, with onnx.proto's numbers, apart from the library's writer.

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 128; value >>= 7) bytes += static_cast<char>(value % 128 + 128);
  return bytes + static_cast<char>(value);
}
std::string number(int tag, int64_t value) { return varint(tag << 3) + varint(value); }
std::string field(int tag, const std::string& bytes) {
  return varint(tag << 3 | 2) + varint(bytes.size()) + bytes;
}
std::string repeated(const std::string& bytes, int count) {
  std::string all;
  while (count-- > 0) all += bytes;
  return all;
}

std::string tensor_proto(int type, const std::vector<int64_t>& shape, const std::string& data) {
  std::string bytes = field(8, "w") + number(2, type);
  for (const int64_t size : shape) bytes += number(1, size);
  return bytes + data;
}
std::string port(const std::string& name, const std::string& type = field(1, number(1, 1))) {
  return field(1, name) + field(2, type);
}
std::string node(const std::string& input, const std::string& output,
                 const std::string& more = "") {
  return field(1, field(1, input) + field(2, output) + field(4, "Relu") + more);
}
std::string attribute(const std::string& name, int type, const std::string& value) {
  return field(5, field(1, name) + number(20, type) + value);
}
// With the input "x", and the output "y".
std::string model(const std::string& graph) {
  return number(1, 8) + field(7, field(11, port("x")) + graph + field(12, port("y"))) +
         field(8, number(2, 17));
}
std::string model_with(const std::string& initializer) {
  return model(field(5, initializer) + node("w", "y"));
}
std::string external(const std::string& location, const std::string& offset = "",
                     const std::string& length = "") {
  const auto entry = [](const std::string& key, const std::string& value) {
    return value.empty() ? "" : field(13, field(1, key) + field(2, value));
  };
  return number(14, 1) + entry("location", location) + entry("offset", offset) +
         entry("length", length);
}
std::string model_with_two_floats(const std::string& data) {
  return model_with(tensor_proto(1, {2}, data));
}

Graph graph_of(const std::string& bytes) {
  const TemporaryFolder folder;
  return read_graph(folder.write("model.onnx", bytes));
}
Tensor tensor_of(int type, const std::vector<int64_t>& shape, const std::string& data) {
  const TemporaryFolder folder;
  return read_tensor(folder.write("tensor.pb", tensor_proto(type, shape, data)));
}
bool is_refused(const std::string& bytes, const std::vector<std::string>& cause = {}) {
  return refuses_file([](const std::string& path) { read_graph(path); }, bytes, cause);
}

bool same_attribute(const Attribute& a, const Attribute& b) {
  const auto equals_b = [&]<class T>(const T& value) {
    if constexpr (std::same_as<T, Tensor>) {
      return same(value, std::get<T>(b));
    } else if constexpr (std::same_as<T, Opaque>) {
      return value.kind == std::get<T>(b).kind;
    } else {
      return value == std::get<T>(b);
    }
  };
  return a.index() == b.index() && std::visit(equals_b, a);
}

bool same_graph(const Graph& a, const Graph& b) {
  const auto same_entry = [](const auto& x, const auto& y) {
    return x.first == y.first && same_attribute(x.second, y.second);
  };
  const auto same_node = [&](const GraphNode& x, const GraphNode& y) {
    return std::tie(x.op, x.name, x.domain, x.inputs, x.outputs) ==
               std::tie(y.op, y.name, y.domain, y.inputs, y.outputs) &&
           std::ranges::equal(x.attributes, y.attributes, same_entry);
  };
  const auto same_initializer = [](const Initializer& x, const Initializer& y) {
    return x.name == y.name && same(x.value, y.value);
  };
  return a.opset == b.opset && a.inputs == b.inputs && a.outputs == b.outputs &&
         std::ranges::equal(a.nodes, b.nodes, same_node) &&
         std::ranges::equal(a.initializers, b.initializers, same_initializer);
}

Graph graph_that_gives(const Tensor& value) {
  Graph graph;
  graph.opset = 17;
  graph.initializers = {{"w", value}};
  graph.outputs = {{"w", value.dtype()}};
  return graph;
}

const fs::path test_data = "/usr/share/libonnx-testdata/data";

TEST_CASE("an ONNX tensor is read from raw bytes, and from its list, packed or not") {
  const Tensor floats = tensor({{1.5, -2.0}}, DType::f32);
  const std::string bytes = raw_bytes<float>({1.5, -2});
  CHECK(same(tensor_of(1, {1, 2}, field(9, bytes)), floats));
  CHECK(same(tensor_of(1, {1, 2}, field(4, bytes)), floats));
  CHECK(
      same(tensor_of(1, {1, 2}, field(4, bytes.substr(0, 4)) + "\x25" + bytes.substr(4)), floats));
  CHECK(same(tensor_of(1, {}, field(1, varint(1) + varint(2)) + field(9, bytes)), floats));

  const std::string third = raw_bytes<double>({1.0 / 3});
  CHECK(
      same(tensor_of(11, {2}, field(10, third) + "\x51" + third), full({2}, 1.0 / 3, DType::f64)));
  CHECK(same(tensor_of(7, {3}, number(7, INT64_MIN) + field(7, varint(-1) + varint(300))),
             integers({INT64_MIN, -1, 300})));
  CHECK(same(tensor_of(6, {}, number(5, -7)), tensor(-7, DType::i32)));
  CHECK(same(tensor_of(2, {2}, number(5, 255) + number(5, 1)), tensor({255, 1}, DType::u8)));
  CHECK(same(tensor_of(9, {2}, field(9, {0, 2})), tensor({0, 1}, DType::boolean)));
  CHECK(same(tensor_of(10, {}, number(5, 0xC000)), cast(tensor(-2.0), DType::f16)));
  CHECK(same(tensor_of(16, {}, number(5, 0x3FC0)), cast(tensor(1.5), DType::bf16)));
  CHECK(tensor_of(1, {3, 0}, "").shape() == Shape{3, 0});
}

TEST_CASE("ONNX's integers that have no dtype are widened exactly") {
  CHECK(same(tensor_of(3, {2}, field(9, "\x80\x7f")), tensor({-128, 127}, DType::i32)));
  CHECK(same(tensor_of(3, {}, number(5, -128)), tensor(-128, DType::i32)));
  CHECK(same(tensor_of(4, {}, number(5, 65535)), tensor(65535, DType::i32)));
  CHECK(same(tensor_of(5, {}, number(5, -32768)), tensor(-32768, DType::i32)));
  CHECK(same(tensor_of(12, {1}, number(11, UINT32_MAX)), integers({int64_t{UINT32_MAX}})));
  CHECK(same(tensor_of(13, {1}, number(11, INT64_MAX)), integers({INT64_MAX})));
  CHECK(refuses<FileError>([] { tensor_of(13, {}, number(11, -1)); }, {"past the range"}));
}

TEST_CASE("what a graph cannot hold is listed by name, all at once") {
  const Graph graph = graph_of(
      model(field(11, port("words", field(1, number(1, 8)))) +
            field(11, port("list", field(4, ""))) + field(5, tensor_proto(17, {1}, field(9, "a"))) +
            field(15, field(1, field(8, "few") + number(1, 0) + number(2, 1))) +
            node("few", "y", attribute("value", 4, field(5, tensor_proto(14, {0}, ""))))));
  CHECK(graph.unsupported == std::vector<std::string>{
                                 R"(the input "words" holds strings)",
                                 R"(the input "list" holds a sequence)",
                                 R"(the initializer "w" holds float8e4m3fn)",
                                 R"(the initializer "few" holds a sparse tensor)",
                             });
  CHECK(std::get<Opaque>(graph.nodes[0].attributes.at("value")).kind == "complex64");
}

TEST_CASE("an attribute's type decides, where its value is left out") {
  const Graph graph = graph_of(
      model(node("x", "y",
                 field(7, "ai.onnx") + attribute("zero", 2, "") + attribute("none", 7, "") +
                     attribute("packed", 7, field(8, varint(1) + varint(-1))))));
  const Attributes& attributes = graph.nodes[0].attributes;
  CHECK(graph.nodes[0].domain.empty());
  CHECK(std::get<int64_t>(attributes.at("zero")) == 0);
  CHECK(std::get<std::vector<int64_t>>(attributes.at("none")).empty());
  CHECK(std::get<std::vector<int64_t>>(attributes.at("packed")) == std::vector<int64_t>{1, -1});
}

TEST_CASE("an input that has an initializer is no input") {
  const Graph graph =
      graph_of(model(field(11, port("w")) + field(5, tensor_proto(1, {0}, "")) + node("w", "y")));
  CHECK(graph.inputs == std::vector<Port>{{"x"}});
}

TEST_CASE("nodes come after those whose results they read, in a chain of any length") {
  constexpr int length = 20'000;
  std::string nodes = node("0", "y");
  for (int i = 0; i < length; ++i) nodes += node(std::to_string(i + 1), std::to_string(i));
  const Graph graph = graph_of(model(nodes + node("x", std::to_string(length))));
  REQUIRE(graph.nodes.size() == length + 2);
  const auto unlinked = [](const GraphNode& a, const GraphNode& b) {
    return a.outputs != b.inputs;
  };
  CHECK(std::ranges::adjacent_find(graph.nodes, unlinked) == graph.nodes.end());
}

TEST_CASE("a graph that does not hold together is refused with the name") {
  CHECK(is_refused(model(node("a", "y") + node("b", "a") + node("a", "b", field(3, "loop"))),
                   {"a cycle", R"(the node "loop" ("Relu") reads "a")"}));
  CHECK(is_refused(model(node("y", "y")), {"a cycle"}));
  CHECK(is_refused(model(node("z", "y")), {R"(node 0 ("Relu") reads "z", which is missing)"}));
  CHECK(is_refused(model(node("x", "z")), {R"(the output "y" is missing)"}));
  CHECK(is_refused(model(node("x", "y") + node("x", "y")), {R"("y" has two sources)", "node 1"}));
  CHECK(is_refused(model(node("x", "y") + node("y", "x")), {R"("x" has two sources)"}));
  CHECK(is_refused(model(node("x", "y") + field(11, port("x"))), {R"("x" has two sources)"}));
  CHECK(is_refused(model(node("x", "y") + field(11, port(""))), {"an input has no name"}));
  CHECK(is_refused(model(node("x", "y") + field(1, "")), {"names no op"}));
  CHECK(is_refused(model(node("x", "y", repeated(attribute("a", 2, ""), 2))), {R"("a" twice)"}));
  CHECK(is_refused(model(node("x", "y")) + field(8, number(2, -1)), {"no opset -1"}));
  CHECK(is_refused(model(node("\x1b[2J", "y")), {R"("\x1b[2J")"}));
}

TEST_CASE("sizes that an ONNX tensor's data does not fill are refused before any allocation") {
  constexpr int64_t huge = int64_t{1} << 40;
  const auto refused = [](const std::vector<int64_t>& shape, const std::string& data,
                          const std::string& cause) {
    return is_refused(model_with(tensor_proto(1, shape, data)), {cause});
  };
  CHECK(refused({2, 3}, field(9, "1234"), R"("w" is float32 [2, 3], which takes 24 bytes)"));
  CHECK(refused({1}, field(9, "12345"), "its data has 5"));
  CHECK(refused({huge}, field(9, "1234"), "its data has 4"));
  CHECK(refused({huge}, field(4, "1234"), "elements, but its data has 1"));
  CHECK(refused({1}, number(7, 1), "its data has 0"));
  CHECK(refused({-1, -1}, field(9, "1234"), "impossible shape"));
  CHECK(refused({huge, huge, 0}, "", "impossible shape"));
  CHECK(refused(std::vector<int64_t>(33, 1), field(9, "1234"), "more than 32 axes"));
}

TEST_CASE("an ONNX file that is cut off anywhere is refused") {
  const std::string whole = model_with_two_floats(field(9, "12345678"));
  CHECK(graph_of(whole).opset == 17);
  for (size_t size = 1; size < whole.size(); ++size)
    CHECK(is_refused(whole.substr(0, size), {"cut short"}));
}

TEST_CASE("what is mistaken for an ONNX file is named") {
  CHECK(is_refused("", {"empty"}));
  CHECK(is_refused("version https://git-lfs.github.com/spec/v1\n", {"Git LFS pointer"}));
  CHECK(is_refused("<!DOCTYPE html>", {"a web page"}));
  CHECK(is_refused("PK\x03\x04", {"torch.save"}));
  CHECK(is_refused(R"({"architectures": []})", {"JSON"}));
  CHECK(is_refused(safetensors_bytes(R"({"a": {}})"), {"load_safetensors"}));
  CHECK(is_refused(number(7, 1), {"malformed"}));
  CHECK(refuses<FileError>([] { read_graph("nowhere.onnx"); }, {"nowhere.onnx", "No such file"}));

  const TemporaryFolder folder;
  const std::string large = folder.write("large.onnx", "");
  fs::resize_file(large, int64_t{1} << 31);
  CHECK(refuses<FileError>([&] { read_graph(large); }, {"2 GiB"}));
}

TEST_CASE("graphs and types that are nested deeply are named, and not followed") {
  std::string graph, type;
  for (int level = 0; level < 3000; ++level) {
    graph = node("x", "y", attribute("body", 5, field(6, graph)));
    type = field(4, field(1, type));
  }
  const Graph read = graph_of(model(graph + field(11, port("deep", type))));
  CHECK(std::get<Opaque>(read.nodes[0].attributes.at("body")).kind == "a graph");
  CHECK(read.unsupported == std::vector<std::string>{R"(the input "deep" holds a sequence)"});
}

TEST_CASE("an ONNX file cannot fill the memory with small parts") {
  const std::string zeros(2'000'001, '\0');
  CHECK(is_refused(model(node("x", "y", attribute("a", 7, field(8, zeros)))), {"the limit"}));
  const std::string empty = field(5, tensor_proto(1, {}, field(1, std::string(32, '\0'))));
  CHECK(refuses<FileError>([&] { graph_of(model(repeated(empty, 60'000))); }, {"the limit"}));
  const std::string axes = field(2, repeated(field(1, ""), 33));
  CHECK(is_refused(model(field(11, port("z", field(1, axes)))), {"more than 32 axes"}));
}

TEST_CASE("external data is read at its offset, from the model's folder or below it") {
  const TemporaryFolder folder;
  fs::create_directory(folder.path("parts"));
  folder.write("parts/data", raw_bytes<float>({1, 2, 3, 4}));
  fs::create_symlink("parts/data", folder.path("link"));
  const auto read = [&](const std::string& data) {
    return read_graph(folder.write("model.onnx", model_with_two_floats(data)))
        .initializers[0]
        .value;
  };
  CHECK(same(read(external("parts/data")), tensor({1.0, 2.0})));
  CHECK(same(read(external("./parts/data", "8", "8")), tensor({3.0, 4.0})));
  CHECK(same(read(external("link", "4")), tensor({2.0, 3.0})));
}

TEST_CASE("a model that is a link finds its data beside the link, or beside its target") {
  const TemporaryFolder cache;
  fs::create_directory(cache.path("blobs"));
  fs::create_directory(cache.path("snapshot"));
  cache.write("blobs/1", model_with_two_floats(external("data")));
  cache.write("blobs/2", raw_bytes<float>({1, 2}));
  fs::create_symlink("../blobs/1", cache.path("snapshot/model.onnx"));
  fs::create_symlink("../blobs/2", cache.path("snapshot/data"));
  const auto read = [&] { return read_graph(cache.path("snapshot/model.onnx")).initializers[0]; };
  CHECK(same(read().value, tensor({1.0, 2.0})));

  fs::remove(cache.path("snapshot/data"));
  cache.write("blobs/data", raw_bytes<float>({3, 4}));
  CHECK(same(read().value, tensor({3.0, 4.0})));
}

TEST_CASE("external data that is outside the folder, missing or short is refused") {
  const TemporaryFolder folder;
  fs::create_directory(folder.path("in"));
  fs::create_directory(folder.path("in2"));
  const std::string outside = folder.write("in2/data", "12345678");
  folder.write("in/data", "12345678");
  folder.write("in/pointer", "version https://git-lfs");
  fs::create_symlink(outside, folder.path("in/link"));
  fs::create_symlink("../in2", folder.path("in/linked"));
  REQUIRE(mkfifo(folder.path("in/pipe").c_str(), 0600) == 0);
  const auto refused = [&](const std::string& bytes, const std::string& cause) {
    return refuses<FileError>([&] { read_graph(folder.write("in/model.onnx", bytes)); }, {cause});
  };
  for (const std::string& location : std::vector<std::string>{
           outside, "../in2/data", "a/../../in2/data", "../nothing", "link", "linked/data"})
    CHECK(refused(model_with_two_floats(external(location)), "outside the model's folder"));
  for (const auto& [data, cause] : std::vector<std::pair<std::string, std::string>>{
           {external(""), "no usable location"},
           {external(std::string("data\0x", 6)), "no usable location"},
           {external("nothing"), R"("nothing", which has to lie beside the model)"},
           {external("pipe"), "not a regular file"},
           {external("."), "not a regular file"},
           {external("data", "4"), "cut short"},
           {external("data", "9223372036854775807"), "cut short"},
           {external("pointer", "64"), "Git LFS pointer"},
           {external("data", "-4"), R"("-4" for the offset)"},
           {external("data", "0", "8x"), R"("8x" for the length)"},
           {external("data", "0", "4"), "takes 8 bytes, but its external data has 4"}})
    CHECK(refused(model_with_two_floats(data), cause));

  const std::string copies = repeated(field(5, tensor_proto(1, {2}, external("data"))), 5);
  CHECK(refused(model(copies), "more than 4 times"));
}

TEST_CASE("a graph comes back from its file as it was") {
  Graph graph;
  graph.opset = 18;
  graph.inputs = {{"x", DType::f16, {{{.name = "batch"}, {}, {0}, {3}}}},
                  {"scalar", DType::boolean, std::vector<Axis>()}};
  graph.outputs = {{"y", DType::i64}};
  for (const DType dtype : every_dtype)
    graph.initializers.push_back({std::string(to_string(dtype)), cast(rand({2, 3}) * 9, dtype)});
  graph.initializers.push_back({"bfloat16", cast(randn({}), DType::bf16)});
  graph.initializers.push_back({"view", relaid(randn({30, 20}), Layout::column_major)});
  graph.initializers.push_back({"empty", zeros({0, 2})});
  graph.nodes = {{.op = "Some",
                  .inputs = {"x", "", "view"},
                  .outputs = {"", "y"},
                  .attributes = {{"i", int64_t{-1}},
                                 {"f", 0.5F},
                                 {"s", std::string()},
                                 {"t", randn({2})},
                                 {"ints", std::vector<int64_t>{INT64_MAX, -2}},
                                 {"floats", std::vector<float>{}},
                                 {"strings", std::vector<std::string>{"a", ""}}},
                  .name = "/layer/0",
                  .domain = "org.example"}};
  const TemporaryFolder folder;
  write_graph(folder.path("model.onnx"), graph);
  CHECK(same_graph(read_graph(folder.path("model.onnx")), graph));
}

TEST_CASE("a saved graph names spool, and the oldest format that has its opset") {
  const auto [opset, version] = GENERATE(table<int, int>({{9, 4}, {13, 7}, {17, 8}, {21, 10}}));
  Graph graph = graph_that_gives(ones({1}));
  graph.opset = opset;
  const TemporaryFolder folder;
  write_graph(folder.path("model.onnx"), graph);
  CHECK(read_file(folder.path("model.onnx"))
            .starts_with(number(1, version) + field(2, "spool") + field(3, SPOOL_VERSION)));
}

TEST_CASE("a graph that cannot be saved leaves the old file whole") {
  const TemporaryFolder folder;
  const std::string path = folder.write("model.onnx", "old");
  for (const int64_t count : {int64_t{1} << 29, int64_t{1} << 60}) {
    const Graph graph = graph_that_gives(broadcast_to(ones({1}), {count}));
    CHECK(refuses<ValueError>([&] { write_graph(path, graph); }, {path, "2 GiB"}));
  }
  CHECK(read_file(path) == "old");
  CHECK(refuses<FileError>(
      [&] { write_graph(folder.path("nowhere/model.onnx"), graph_that_gives(ones({1}))); },
      {"onnx::save: cannot write"}));
}

TEST_CASE("a tensor of ONNX's test data has its shape and values") {
  const fs::path set = test_data / "node/test_matmul_2d/test_data_set_0";
  const Tensor a = read_tensor(set / "input_0.pb");
  CHECK(a.shape() == Shape{3, 4});
  CHECK(near(matmul(a, read_tensor(set / "input_1.pb")), read_tensor(set / "output_0.pb")));
}

TEST_CASE("every model of ONNX's test data is read") {
  int count = 0;
  for (const fs::path& path : fs::recursive_directory_iterator(test_data)) {
    if (path.extension() != ".onnx") continue;
    INFO(path);
    CHECK_NOTHROW(read_graph(path));
    ++count;
  }
  CHECK(count > 1000);
}

}  // namespace wire_test
}  // namespace
