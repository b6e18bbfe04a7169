// The `train` and `grad` rows, written as a user would write them.
#include "models.h"
#include "rows.h"
#include "worker.h"

namespace bench {
namespace {

using Network = std::shared_ptr<nn::Layer>;

Workload descend(const Network& net, const TensorMap& data,
                 const std::function<Tensor(const Inputs&)>& loss_of, double flops) {
  const auto adam = std::make_shared<optim::Adam>(net->parameters());
  const auto step = [=](const Inputs& in) {
    adam->zero_grad();
    const Tensor loss = loss_of(in);
    loss.backward();
    adam->step();
    return std::vector{loss};
  };

  // Adam hides a gradient's scale from the losses, so the first step's gradients are there too.
  const auto results = [net](const Workload& own) {
    std::vector<Tensor> losses = own.step(own.arguments);
    TensorMap all;
    for (const auto& [name, parameter] : net->named_parameters())
      all["grad." + name] = parameter.grad();
    all = clone(all);
    while (losses.size() < checked_steps) losses.push_back(own.step(own.arguments)[0]);
    all["losses"] = stack(losses);
    return all;
  };

  Workload workload{
      .step = step, .inputs = net->state_dict(), .results = results, .work = flops, .flops = flops};
  for (const char* name : {"x", "labels"}) {
    if (data.contains(name)) workload.arguments.push_back(workload.inputs[name] = data.at(name));
  }
  return workload;
}

Workload train(const Task& task, DType dtype) {
  task.net->to(dtype);
  const Tensor x = task.x.dtype() == DType::i64 ? task.x : cast(task.x, dtype);
  const auto loss = [net = task.net](const Inputs& in) {
    return cross_entropy((*net)(in[0]), in[1]);
  };
  return descend(task.net, {{"x", x}, {"labels", task.labels}}, loss, task.flops);
}

// Looks for a u with u'' + u = 0.
Maker pinn(int64_t points, int64_t width) {
  return [=](DType dtype) {
    const Network net =
        std::make_shared<nn::Sequential>(nn::Linear(1, width), nn::Tanh(), nn::Linear(width, width),
                                         nn::Tanh(), nn::Linear(width, 1));
    net->to(dtype);
    const auto loss = [net](const Inputs& in) {
      const Tensor x = in[0].detach().set_requires_grad();
      const Tensor u = (*net)(x);
      const Tensor slope = grad(sum(u), {x}, {.create_graph = true})[0];
      const Tensor residual = grad(sum(slope), {x}, {.create_graph = true})[0] + u;
      return mean(residual * residual);
    };
    // The value and two derivatives go through the middle layer, forward and backward.
    return descend(net, {{"x", 3 * rand({points, 1}, dtype)}}, loss, 18.0 * points * width * width);
  };
}

// Four layers, on [batch, channels, points].
struct FourierOperator : nn::Layer {
  FourierOperator(int64_t width, int64_t modes)
      : lift(parameter("lift", randn({width, 2}))),
        project(parameter("project", randn({1, width}))) {
    for (const char* i : {"0", "1", "2", "3"}) {
      const auto drawn = [&](const std::string& name, const Shape& shape) {
        return parameter(name + i, randn(shape) / std::sqrt(width));
      };
      layers.emplace_back(
          Complex{drawn("real", {width, width, modes}), drawn("imag", {width, width, modes})},
          drawn("local", {width, width}));
    }
  }

  Tensor forward(const Tensor& x) override {
    Tensor h = matmul(lift, x);
    for (const auto& [weight, local] : layers) {
      const Complex low = rfft(h)[{ellipsis, Slice{0, weight.size(2)}}];
      h = gelu(irfft(einsum("bim,iom->bom", {low, weight}), {.size = h.size(2)}) +
               matmul(local, h));
    }
    return matmul(project, h);
  }

  Tensor lift, project;
  std::vector<std::pair<Complex, Tensor>> layers;
};

Maker fno(int64_t batch, int64_t points, int64_t width) {
  return [=](DType dtype) {
    const Network net = std::make_shared<FourierOperator>(width, 16);
    net->to(dtype);
    const auto loss = [net](const Inputs& in) { return mean(square((*net)(in[0]))); };
    return descend(net, {{"x", randn({batch, 2, points}, dtype)}}, loss,
                   24.0 * batch * width * width * (points + 4 * 16));
  };
}

Maker samples(int64_t count, int64_t in, int64_t width) {
  return [=](DType dtype) {
    const Network net =
        std::make_shared<nn::Sequential>(nn::Linear(in, width), nn::Tanh(), nn::Linear(width, 10));
    net->to(dtype);
    const auto of_each =
        vmap([net, parameters = net->parameters()](const Tensor& x, const Tensor& label) {
          return grad(cross_entropy((*net)(expand_dims(x, 0)), expand_dims(label, 0)), parameters);
        });
    Workload workload{.step = [=](const Inputs& data) { return of_each(data[0], data[1]); },
                      .arguments = {randn({count, in}, dtype), randint(0, 10, {count})},
                      .inputs = net->state_dict()};
    workload.inputs.insert({{"x", workload.arguments[0]}, {"labels", workload.arguments[1]}});
    workload.results = [net](const Workload& own) {
      for (size_t i = 1; i < checked_steps; ++i) own.run();
      const std::vector<Tensor> all = own.step(own.arguments);
      TensorMap results;
      for (const auto& [name, parameter] : net->named_parameters())
        results.emplace("grad." + name, all[results.size()]);
      return results;
    };
    workload.work = count * ((in + 1) * width + (width + 1) * 10);
    workload.bytes_read = count * in * size_of(dtype);
    workload.bytes_written = static_cast<int64_t>(workload.work) * size_of(dtype);
    return workload;
  };
}

// word2vec: each pair has a word, one of its neighbours, and five words that are none.
Maker table(int64_t words, int64_t width, int64_t pairs) {
  return [=](DType dtype) {
    const auto draw = [&] { return (randn({words, width}, dtype) / 4).set_requires_grad(); };
    const Tensor centres = draw(), contexts = draw();
    const Tensor signs = tensor({1, -1, -1, -1, -1, -1}, dtype);
    const auto sgd = std::make_shared<optim::SGD>(std::vector{centres, contexts},
                                                  optim::SGDOptions{.lr = 0.025});
    const auto step = [=](const Inputs& in) {
      sgd->zero_grad();
      const Tensor scores = sum(embedding(centres, in[0]) * embedding(contexts, in[1]), -1);
      const Tensor loss = sum(softplus(-signs * scores));
      loss.backward();
      sgd->step();
      return std::vector{loss};
    };
    Workload workload{.step = step,
                      .arguments = {randint(0, words, {pairs, 1}), randint(0, words, {pairs, 6})},
                      .work = 7.0 * pairs * width};
    workload.inputs = {{"centres", centres.detach()},
                       {"contexts", contexts.detach()},
                       {"x", workload.arguments[0]},
                       {"labels", workload.arguments[1]}};
    workload.results = [=](const Workload& own) {
      Inputs losses;
      while (losses.size() < checked_steps) losses.push_back(own.step(own.arguments)[0]);
      return TensorMap{{"losses", stack(losses)}, {"rows", embedding(centres, own.arguments[0])}};
    };
    return workload;
  };
}

Maker tiny(int64_t batch, int64_t width) {
  return [=](DType dtype) { return train(tiny_task(batch, width), dtype); };
}
Maker mlp(PerceptronSizes sizes) {
  return [=](DType dtype) { return train(mlp_task(sizes), dtype); };
}
Maker cnn(CnnSizes sizes) {
  return [=](DType dtype) { return train(cnn_task(sizes), dtype); };
}
Maker lstm(LstmSizes sizes) {
  return [=](DType dtype) { return train(lstm_task(sizes), dtype); };
}
Maker gpt(GptSizes sizes) {
  return [=](DType dtype) { return train(gpt_task(sizes), dtype); };
}

}  // namespace

std::vector<Row> training_rows() {
  return {
      {"grad/samples",
       samples(128, 64, 64),
       {{"63-65", samples(128, 63, 65)},
        {"100 samples", samples(100, 64, 64)},
        {"10x the samples", samples(1280, 64, 64)}}},
      {"train/tiny",
       tiny(32, 16),
       {{"width 17", tiny(32, 17)},
        {"batch 100", tiny(100, 16)},
        {"10x the batch", tiny(320, 16)}}},
      {"train/pinn",
       pinn(128, 32),
       {{"width 33", pinn(128, 33)},
        {"100 points", pinn(100, 32)},
        {"10x the points", pinn(1280, 32)}}},
      {"train/fno",
       fno(16, 256, 32),
       {{"250 points", fno(16, 250, 32)},
        {"width 31", fno(16, 256, 31)},
        {"10x the batch", fno(160, 256, 32)}}},
      {"train/mlp",
       mlp({}),
       {{"783-255-129", mlp({.in = 783, .first = 255, .second = 129})},
        {"batch 100", mlp({.batch = 100})},
        {"10x the batch", mlp({.batch = 1280})}}},
      {"train/cnn",
       cnn({}),
       {{"24 channels", cnn({.first = 24, .second = 24})},
        {"15 and 33 channels", cnn({.first = 15, .second = 33})},
        {"31x31", cnn({.side = 31})},
        {"5x5 kernels", cnn({.kernel = 5})},
        {"stride 2", cnn({.stride = 2})},
        {"batch 100", cnn({.batch = 100})},
        {"10x the batch", cnn({.batch = 640})}}},
      {"train/lstm",
       lstm({}),
       {{"63-127", lstm({.in = 63, .hidden = 127})},
        {"batch 100", lstm({.batch = 100})},
        {"10x the batch", lstm({.batch = 320})},
        {"10x the length", lstm({.steps = 320})}}},
      {"train/gpt",
       gpt({}),
       {{"width 132", gpt({.width = 132, .hidden = 527})},
        {"63 tokens", gpt({.tokens = 63})},
        {"8 heads", gpt({.heads = 8})},
        {"batch 10", gpt({.batch = 10})},
        {"10x the batch", gpt({.batch = 160})}}},
      {"train/table",
       table(1'000'000, 64, 256),
       {{"width 63", table(100'000, 63, 256)}, {"10x the batch", table(100'000, 64, 2560)}}},
  };
}

}  // namespace bench
