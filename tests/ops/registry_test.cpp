// One table drives the checks of every Operator: the registry.
#include <spool/autograd/observer.h>

#include <regex>
#include <set>

#include "support/testing.h"

namespace {

using Names = std::set<std::string>;

class NameCollector final : public detail::Observer {
 public:
  void after_forward(detail::Node& node, const detail::Call& /*call*/,
                     bool /*in_backward*/) override {
    names.emplace(node.op().name());
  }

  Names names;
};

// The result and the gradients, with the gradients once more by the path that creates a graph.
std::vector<Tensor> run(const Sample& sample, const std::vector<Tensor>& inputs) {
  manual_seed(3);
  const Tensor y = sample.call(inputs);
  const Tensor seed = cast(randn(y.shape(), DType::f64), y.dtype());
  std::vector<Tensor> results = grad(y, inputs, {.seed = seed, .retain_graph = true});
  const std::vector<Tensor> recorded = grad(y, inputs, {.seed = seed, .create_graph = true});
  for (size_t i = 0; i < inputs.size(); ++i) {
    CHECK(near(recorded[i], results[i], inputs[i].dtype() == DType::f64 ? 1e-10 : 1e-4));
  }
  results.push_back(y);
  return results;
}

std::vector<Tensor> converted(std::vector<Tensor> inputs, DType dtype, Layout layout) {
  for (Tensor& input : inputs) input = relaid(cast(input, dtype), layout);
  return inputs;
}

bool has_empty_input(const Sample& sample) {
  return std::ranges::any_of(sample.shapes, [](const Shape& shape) { return shape.numel() == 0; });
}

void check_derivatives(const OpEntry& entry, const Sample& sample) {
  const GradcheckReport report =
      gradcheck(sample.call, sample.draw(), {.order = 2, .max_elements = 24});
  INFO(report);
  // Zero on both sides proves nothing, unless it is the rule or there are no elements.
  const bool may_be_flat =
      entry.rule == "dx = 0" || has_empty_input(sample) || sample.shapes[0].rank() == 0;
  CHECK((report || (may_be_flat && report.verdict == GradcheckReport::Verdict::nothing_to_check)));
}

void check_layouts(const Sample& sample) {
  const std::vector<Tensor> inputs = converted(sample.draw(DType::f32), DType::f64, Layout::dense);
  const std::vector<Tensor> expected = run(sample, inputs);
  on_every_instruction_set([&] {
    for (const DType dtype : {DType::f64, DType::f32}) {
      for (const Layout layout : {Layout::dense, Layout::column_major, Layout::strided}) {
        INFO(dtype << ", layout " << static_cast<int>(layout));
        const std::vector<Tensor> actual = run(sample, converted(inputs, dtype, layout));
        for (size_t i = 0; i < expected.size(); ++i) {
          CHECK(near(cast(actual[i], DType::f64), expected[i], dtype == DType::f64 ? 1e-10 : 1e-4));
        }
      }
    }
  });
}

// Shapes that a sample was not written for must be refused with an Error, or else work.
void check_if_accepted(Sample sample, const std::function<Shape(const Shape&)>& change) {
  for (Shape& shape : sample.shapes) shape = change(shape);
  try {
    sample.call(sample.draw());
  } catch (const Error&) {
    return;
  }
  const GradcheckReport report =
      gradcheck(sample.call, sample.draw(), {.order = 2, .max_elements = 0});
  INFO(report);
  CHECK(report.verdict != GradcheckReport::Verdict::failed);
}

// The Operators' names in the library's sources: the strings in `name() const ... { ... }`, and
// those in CamelCase that record() hands to a constructor.
Names names_in_sources() {
  const std::regex definition(R"(name\(\) const (?:override|final) \{([^}]*)\})");
  const std::regex literal(R"re("(\w+)")re");
  const std::regex passed(R"re("([A-Z]\w+)")re");
  Names names;
  for (const char* folder : {"autograd", "ops", "nn"}) {
    for (const auto& file : std::filesystem::recursive_directory_iterator(
             std::string(SPOOL_TESTS_DIR "/../") + folder)) {
      const std::string text = file.is_regular_file() ? read_file(file.path()) : "";
      for (size_t at = text.find("perform<"); at != std::string::npos;
           at = text.find("perform<", at + 1)) {
        const std::string call = text.substr(at, text.find(';', at) - at);
        if (std::smatch name; std::regex_search(call, name, passed)) names.insert(name[1]);
      }
      for (size_t at = text.find("name() const"); at != std::string::npos;
           at = text.find("name() const", at + 1)) {
        std::smatch match;
        const std::string nearby = text.substr(at, 300);
        if (!std::regex_search(nearby, match, definition, std::regex_constants::match_continuous))
          continue;
        const std::string body = match[1];
        for (std::sregex_iterator name(body.begin(), body.end(), literal), end; name != end; ++name)
          names.insert((*name)[1]);
      }
    }
  }
  return names;
}

}  // namespace

TEST_CASE("every registered Operator has right first and second derivatives, in every layout") {
  const OpEntry entry = GENERATE(from_range(registered_ops()));
  INFO(entry.name);
  manual_seed(1);
  CHECK(std::ranges::any_of(entry.samples, has_empty_input));
  for (const Sample& sample : entry.samples) {
    INFO("the sample on " << sample.shapes[0]);
    check_derivatives(entry, sample);
    check_layouts(sample);
  }
  const Sample& first = entry.samples[0];
  check_if_accepted(first, [](const Shape& /*shape*/) { return Shape(); });
  check_if_accepted(
      first, [](const Shape& shape) { return shape.empty() ? shape : shape.with_size(0, 0); });
  check_if_accepted(
      first, [](const Shape& shape) { return shape.empty() ? shape : shape.with_size(-1, 0); });
}

TEST_CASE("each sample records its Operator, and nothing that is not registered") {
  const OpEntry entry = GENERATE(from_range(registered_ops()));
  INFO(entry.name);
  for (const Sample& sample : entry.samples) {
    const std::vector<Tensor> inputs = sample.draw();
    NameCollector collector;
    const Tensor y = sample.call(inputs);
    const Tensor seed = randn_like(y).set_requires_grad();
    Tensor total = sum(seed);
    for (const Tensor& first : grad(y, inputs, {.seed = seed, .create_graph = true}))
      total += sum(first * first);
    grad(total, {seed}, {.create_graph = true});

    CHECK(collector.names.contains(entry.name));
    for (const std::string& name : collector.names) {
      INFO(name);
      CHECK(find_op(name).has_value());
    }
  }
}

TEST_CASE("no Operator in the library's sources is missing from the registry") {
  const Names names = names_in_sources();
  CHECK(names.contains("SequenceExpand"));
  CHECK(names.contains("Floor"));
  for (const std::string& name : names) {
    INFO(name);
    CHECK(find_op(name).has_value());
  }
}

TEST_CASE("users can register their own Operators, once") {
  struct Doubled final : Operator {
    std::string_view name() const override { return "Doubled"; }
    Tensor forward(Inputs in) override { return 2 * in[0]; }
    Gradients backward(const Tensor& grad) override { return {2 * grad}; }
  };
  const auto doubled = [](const Tensor& x) { return record<Doubled>({x}); };
  CHECK_FALSE(find_op("Doubled").has_value());
  CHECK(refuses<ValueError>([&] { register_op({"Doubled", "dx = 2 g", {}}); }, {"sample"}));

  register_op({"Doubled", "dx = 2 g", {{doubled, {{2}}}, {doubled, {{0}}}}});
  const Sample sample = get_op("doubled").samples[0];
  CHECK(gradcheck(sample.call, sample.draw()));
  CHECK(contains(describe(*Stepper(doubled(variable({}))).next()), "rule  dx = 2 g"));
  CHECK(std::ranges::is_sorted(registered_ops(), {}, &OpEntry::name));
  for (const char* taken : {"Mul", "DOUBLED"})
    CHECK(refuses<ValueError>([&] { register_op({taken, "", {{doubled, {{2}}}}}); },
                              {taken, "already"}));
}
