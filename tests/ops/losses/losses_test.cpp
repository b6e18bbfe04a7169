#include <cmath>

#include "support/fixtures.h"

namespace {

using LossCall = std::function<Tensor(const Tensor&, const Tensor&, Reduction)>;

template <class Options>
LossCall configured(Tensor (*loss)(const Tensor&, const Tensor&, Options),
                    std::remove_cvref_t<Options> options = {}) {
  return [=](const Tensor& prediction, const Tensor& target, Reduction reduction) mutable {
    options.reduction = reduction;
    return loss(prediction, target, options);
  };
}

// The cases of record_losses.py.
std::map<std::string, LossCall> recorded_losses() {
  const Tensor weight = tensor({0.5, 2, 1.25});
  const CrossEntropyOptions all = {.ignore_index = 1, .label_smoothing = 0.2, .weight = weight};
  const CrossEntropyOptions smooth = {.label_smoothing = 0.2, .weight = weight};
  return {
      {"mse", configured(mse_loss)},
      {"l1", configured(l1_loss)},
      {"huber", configured(huber_loss, {.delta = 0.7})},
      {"bce", configured(bce_with_logits)},
      {"bce_weights", configured(bce_with_logits, {.weight = weight, .pos_weight = weight + 1})},
      {"kl", configured(kl_div)},
      {"kl_log", configured(kl_div, {.log_target = true})},
      {"nll", configured(nll_loss, {.ignore_index = 0, .weight = weight})},
      {"entropy", configured(cross_entropy)},
      {"entropy_weight", configured(cross_entropy, {.weight = weight})},
      {"entropy_smooth", configured(cross_entropy, {.ignore_index = 1, .label_smoothing = 0.2})},
      {"entropy_all", configured(cross_entropy, all)},
      {"entropy_grid", configured(cross_entropy, all)},
      {"entropy_single", configured(cross_entropy, smooth)},
      {"soft", configured(cross_entropy)},
      {"soft_grid", configured(cross_entropy, smooth)},
  };
}

Tensor loss_input(const TensorMap& fixture, const std::string& key, DType dtype = DType::f64,
                  Layout layout = Layout::dense) {
  const Tensor& value = fixture.at(key);
  if (!is_floating(value.dtype())) return relaid(value, layout);
  return relaid(cast(value, dtype), layout).set_requires_grad();
}

}  // namespace

TEST_CASE("each loss agrees with PyTorch under each reduction") {
  const std::map<std::string, Reduction> reductions = {
      {"mean.", Reduction::mean}, {"sum.", Reduction::sum}, {"none.", Reduction::none}};
  const DType dtype = GENERATE(DType::f32, DType::f64);
  const Layout layout = GENERATE(Layout::dense, Layout::column_major, Layout::strided);
  for (const auto& [name, loss] : recorded_losses()) {
    const TensorMap fixture = load_fixture("losses", name);
    for (const auto& [prefix, reduction] : reductions) {
      const TensorMap expected = with_prefix(fixture, prefix);
      const Tensor prediction = loss_input(fixture, "prediction", dtype, layout);
      const Tensor target = loss_input(fixture, "target", dtype, layout);
      const Tensor output = loss(prediction, target, reduction);
      const Tensor seed = cast(expected.at("seed"), dtype);
      output.backward({.seed = seed});
      const TensorMap actual = {{"output", output},
                                {"seed", seed},
                                {"grad.0", prediction.grad()},
                                {"grad.1", target.grad()}};
      for (const auto& [key, value] : expected) {
        INFO(name << " " << prefix << key);
        CHECK(near(actual.at(key), cast(value, dtype), dtype == DType::f32 ? 1e-5 : 1e-9));
      }
    }
  }
}

TEST_CASE("each loss has right second derivatives") {
  for (const auto& entry : recorded_losses()) {
    const TensorMap fixture = load_fixture("losses", entry.first);
    const GradcheckReport report =
        gradcheck([&](const Inputs& in) { return entry.second(in[0], in[1], Reduction::mean); },
                  {loss_input(fixture, "prediction"), loss_input(fixture, "target")}, {.order = 2});
    INFO(entry.first << ": " << report);
    CHECK(report);
  }
}

TEST_CASE("a loss over a LoD batch has the terms and gradients of its sequences") {
  for (const auto& [name, loss] : recorded_losses()) {
    if (name == "entropy_single") continue;  // its axis 0 holds the classes
    INFO(name);
    const TensorMap fixture = load_fixture("losses", name);
    const Tensor prediction = loss_input(fixture, "prediction");
    const Tensor& target = fixture.at("target");
    const std::vector<int64_t> lengths = {0, 1, 0, prediction.size(0) - 1};
    const Lod lod = Lod::from_lengths({lengths});
    const Tensor batch = loss(with_lod(prediction, lod), target, Reduction::none);
    CHECK(batch.lod() == lod);

    Inputs pieces;
    for (size_t i = 0; i < lengths.size(); ++i) {
      pieces.push_back(
          loss(split(prediction, lengths)[i], split(target, lengths)[i], Reduction::none));
    }
    const Tensor seed = randn(batch.shape(), DType::f64);
    CHECK(near(batch, concat(pieces), 1e-12));
    CHECK(near(grad(batch, {prediction}, {.seed = seed})[0],
               grad(concat(pieces), {prediction}, {.seed = seed})[0], 1e-12));
    CHECK(refuses<LodError>([&, &call = loss] {
      call(with_lod(prediction, lod), with_lod(target, Lod::from_lengths({{target.size(0)}})),
           Reduction::mean);
    }));

    for (const Reduction reduction : {Reduction::mean, Reduction::batch_mean}) {
      CHECK(same(loss(slice(prediction, 0, 0, 0), slice(target, 0, 0, 0), reduction),
                 zeros({}, DType::f64)));
    }
    CHECK(near(loss(prediction, target, Reduction::batch_mean), sum(batch) / target.size(0)));
  }
}

TEST_CASE("ignored targets count for nothing, whatever their scores and gradients") {
  const Tensor scores = tensor({{-INFINITY, -1}, {-2, -3}}).set_requires_grad();
  const Tensor terms =
      nll_loss(scores, tensor({-100, 1}, DType::i32), {.reduction = Reduction::none});
  CHECK(same(terms, tensor({0, 3})));
  for (const bool create_graph : {false, true}) {
    const BackwardOptions options = {tensor({NAN, 2}), create_graph, true};
    CHECK(same(grad(terms, {scores}, options)[0], tensor({{0, 0}, {0, -2}})));
  }

  const Tensor nothing =
      cross_entropy(scores, full({2}, -100, DType::i64), {.label_smoothing = 0.1});
  CHECK(same(nothing, tensor(0)));
  CHECK(same(grad(nothing, {scores})[0], zeros({2, 2})));
}

TEST_CASE("a uint8 target is not mistaken for the ignored -100") {
  CHECK(near(cross_entropy(zeros({1, 200}), tensor({156}, DType::u8)), tensor(std::log(200))));
}

TEST_CASE("losses stay finite and accurate at the extremes") {
  const Tensor logits = tensor({200, -200, 20, -20}).set_requires_grad();
  const Tensor terms =
      bce_with_logits(logits, tensor({0, 1, 1, 0}, DType::boolean), {.reduction = Reduction::none});
  CHECK(allclose(terms, tensor({200, 200, std::exp(-20), std::exp(-20)}), {.atol = 0}));
  CHECK(near(grad(sum(terms), {logits})[0], tensor({1, -1, 0, 0})));

  const Tensor log_q = tensor({-INFINITY, -1}).set_requires_grad();
  const Tensor p = tensor({0, 1}).set_requires_grad();
  kl_div(log_q, p, {.reduction = Reduction::sum}).backward();
  CHECK(same(log_q.grad(), tensor({-0.0, -1})));
  CHECK(same(p.grad(), tensor({0, 2})));
  CHECK(same(kl_div(log_q, log(p), {.reduction = Reduction::sum, .log_target = true}), tensor(1)));
  CHECK(same(cross_entropy(log_q, p), tensor(0)));

  const Tensor far = tensor(1e30).set_requires_grad();
  CHECK(same(grad(huber_loss(far, tensor(0)), {far})[0], tensor(1)));
  CHECK(same(l1_loss(tensor({1}, DType::u8), tensor({3}, DType::u8)), tensor(2)));
}

TEST_CASE("losses refuse shapes, classes and options that do not fit") {
  for (const char* name : {"mse", "l1", "huber", "bce", "kl"}) {
    CHECK(refuses<ShapeError>(
        [&] { recorded_losses().at(name)(zeros({4, 1}), zeros({4}), Reduction::mean); },
        {name, "[4, 1]", "[4]"}));
  }
  const Tensor scores = zeros({2, 3});
  const Tensor classes = tensor({0, 2}, DType::i64);
  CHECK(refuses<IndexError>([&] { cross_entropy(scores, classes + 1); },
                            {"cross_entropy", "target 3", "3 classes"}));
  CHECK(refuses<IndexError>([&] { nll_loss(scores, classes - 1); }, {"nll_loss", "target -1"}));
  CHECK(refuses<ShapeError>([&] { cross_entropy(scores, zeros({2})); }, {"float32 [2]", "[2, 3]"}));
  CHECK(refuses<ShapeError>([&] { nll_loss(scores, scores); }, {"nll_loss", "integer"}));
  CHECK(refuses<ShapeError>([&] { nll_loss(zeros({2, 0}), classes); }, {"no classes"}));
  CHECK(refuses<ShapeError>([&] { nll_loss(scores, classes, {.weight = ones({2})}); }, {"weight"}));
  CHECK(refuses<TapeError>([&] { nll_loss(scores, classes, {.weight = variable({3})}); }));
  CHECK(refuses<ValueError>([&] { cross_entropy(scores, classes, {.label_smoothing = 2}); }));
  CHECK(refuses<ValueError>([&] { huber_loss(scores, scores, {.delta = 0}); }, {"delta is 0"}));
  CHECK(refuses<ShapeError>([&] { bce_with_logits(scores, scores, {.weight = ones({4, 1, 1})}); },
                            {"bce_with_logits", "[4, 1, 1]"}));
}
