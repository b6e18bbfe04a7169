// The `train` rows, written as a user would write them.
#include "models.h"
#include "rows.h"
#include "worker.h"

namespace bench {
namespace {

Workload train(const Task& task, DType dtype) {
  task.net->to(dtype);
  const Tensor x = task.x.dtype() == DType::i64 ? task.x : cast(task.x, dtype);
  const auto adam = std::make_shared<optim::Adam>(task.net->parameters());
  const auto step = [x, adam, net = task.net, labels = task.labels] {
    adam->zero_grad();
    Tensor loss = cross_entropy((*net)(x), labels);
    loss.backward();
    adam->step();
    return loss;
  };

  // Adam hides a gradient's scale from the losses, so the first step's gradients are there too.
  const auto results = [step, net = task.net] {
    std::vector<Tensor> losses = {step()};
    TensorMap all;
    for (const auto& [name, parameter] : net->named_parameters())
      all["grad." + name] = parameter.grad();
    all = clone(all);
    while (losses.size() < checked_steps) losses.push_back(step());
    all["losses"] = stack(losses);
    return all;
  };

  TensorMap inputs = task.net->state_dict();
  inputs.insert({{"x", x}, {"labels", task.labels}});
  return {
      .inputs = inputs, .run = step, .results = results, .work = task.flops, .flops = task.flops};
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
      {"train/tiny",
       tiny(32, 16),
       {{"width 17", tiny(32, 17)},
        {"batch 100", tiny(100, 16)},
        {"10x the batch", tiny(320, 16)}}},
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
  };
}

}  // namespace bench
