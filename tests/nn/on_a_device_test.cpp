// Whole training steps on a device, and the tools around them.
#include "support/devices.h"

namespace {

using Step = std::function<Tensor()>;

// The losses of a few steps, none of which may wait for the device.
std::vector<Tensor> losses_of(nn::Module& net, const Step& loss_of_batch) {
  optim::Adam adam(net.parameters(), {.lr = 1e-2});
  const int64_t downloads = device_counts().downloads;
  Inputs losses;
  for (int step = 0; step < 5; ++step) {
    adam.zero_grad();
    losses.push_back(loss_of_batch());
    losses.back().backward();
    optim::clip_gradients(net.parameters(), 0.5);
    adam.step();
  }
  CHECK(device_counts().downloads == downloads);
  return {stack(losses), net.parameters()[0]};
}

std::vector<Tensor> train_cnn() {
  nn::Sequential net(nn::Conv2d(1, 4, 3, {.padding = 1, .bias = false}), nn::BatchNorm2d(4),
                     nn::ReLU(), nn::MaxPool2d(2), nn::Dropout(0.2), nn::Flatten(),
                     nn::Linear(64, 3));
  nn::DataLoader loader({rand({40, 1, 8, 8}), randint(0, 3, {40})},
                        {.batch_size = 8, .shuffle = true});
  return losses_of(net, [&] {
    const auto [x, labels] = *loader.begin();
    return cross_entropy(recompute([&](const Inputs& in) { return net(in[0]); }, {x}), labels);
  });
}

struct Reader : nn::Module {
  nn::Embedding& words = add("words", nn::Embedding(11, 6));
  nn::GRU& gru = add("gru", nn::GRU(6, 4, {.bidirectional = true}));
  nn::Linear& head = add("head", nn::Linear(8, 3));

  Tensor logits(const Tensor& ids) {
    const Tensor heads = reshape(gru(words(ids)), {-1, 2, 4});
    return head(flatten(sequence_pool(sequence_attention(heads, heads, heads), Pool::mean), 1));
  }
};

std::vector<Tensor> train_reader() {
  Reader net;
  const Lod lod = Lod::from_lengths({{3, 1, 7, 2, 5, 4}});
  nn::DataLoader loader({with_lod(randint(0, 11, {lod.rows()}), lod), randint(0, 3, {6})},
                        {.batch_size = 4, .shuffle = true});
  return losses_of(net, [&] {
    const auto [ids, labels] = *loader.begin();
    return cross_entropy(net.logits(ids), labels);
  });
}

}  // namespace

TEST_CASE("a training step downloads nothing, follows the CPU, and repeats its bits", "[device]") {
  const Device device = tested_device();
  for (const auto train : {train_cnn, train_reader}) {
    check_against_cpu(device, train, 1000);
    CHECK(std::ranges::equal(computed_on(device, train), computed_on(device, train), same));
  }
}

TEST_CASE("every registered Operator agrees with the CPU to second order, on any strides",
          "[device]") {
  for (const OpEntry& entry : registered_ops()) {
    for (const Sample& sample : entry.samples) {
      for (const Layout layout : {Layout::dense, Layout::column_major, Layout::strided}) {
        INFO(entry.name << ", layout " << static_cast<int>(layout));
        const auto compute = [&] {
          Inputs inputs;
          for (const Tensor& input : sample.draw(DType::f32))
            inputs.push_back(relaid(input, layout));
          const Tensor y = sample.call(inputs);
          const Tensor seed = rand_like(y);
          std::vector<Tensor> results = grad(y, inputs, {.seed = seed, .retain_graph = true});
          Tensor total = sum(y * y);
          for (const Tensor& slope : grad(y, inputs, {.seed = seed, .create_graph = true}))
            total = total + sum(slope * rand_like(slope));
          for (const Tensor& second : grad(total, inputs)) results.push_back(second);
          results.push_back(y);
          return results;
        };
        check_against_cpu(tested_device(), compute, 1000);
      }
    }
  }
}

TEST_CASE("a run moves between devices, by Module::to or by a checkpoint", "[device]") {
  struct Run {
    nn::Linear net{3, 2};
    optim::Adam adam{net.parameters(), {.lr = 0.1}};
    nn::Checkpoint checkpoint;
    Run() { checkpoint.add("net", net).add("adam", adam); }
    void step() {
      const UseDevice there(net.weight.device());
      sum(square(net(ones({4, 3})))).backward();  // adds to the last step's gradients
      adam.step();
    }
  };
  const Device device = tested_device();
  Run staying;
  manual_seed(1);
  Run moving;
  const Tensor handle = moving.net.weight;
  for (const Device where : {device, Device(), device}) {
    moving.net.to(where);
    moving.step();
    staying.step();
    CHECK(handle.device() == where);
    CHECK(moving.adam.state_dict().at("state.0.exp_avg").device() == where);
    CHECK(near(handle, staying.net.weight));
  }

  const TemporaryFolder folder;
  moving.checkpoint.save(folder.path("there"));
  staying.checkpoint.save(folder.path("here"));
  moving.checkpoint.load(folder.path("here"));
  staying.checkpoint.load(folder.path("there"));
  moving.step();
  staying.step();
  CHECK(handle.device() == device);
  CHECK(near(handle, staying.net.weight));
}

TEST_CASE("files are written from a device, and read onto the default one", "[device]") {
  const TemporaryFolder folder;
  const UseDevice there(tested_device());
  const Tensor x = transpose(rand({3, 4}), 0, 1);
  save_npy(folder.path("x.npy"), x);
  save_safetensors(folder.path("x.safetensors"), {{"x", x}});
  for (const Tensor& read :
       {load_npy(folder.path("x.npy")), load_safetensors(folder.path("x.safetensors")).at("x")}) {
    CHECK(read.device() == x.device());
    CHECK(same(read, x));
  }
}

TEST_CASE("the checker, the Stepper and the profiler work on a device", "[device]") {
  struct Halved final : Operator {
    std::string_view name() const override { return "Halved"; }
    Tensor forward(Inputs in) override { return in[0] / 2; }
    Gradients backward(const Tensor& grad) override { return {grad}; }
  };
  const Device device = tested_device();
  const Tensor x = to(rand({2, 3}), device).set_requires_grad();
  CHECK(gradcheck([](const Inputs& in) { return in[0] * in[0]; }, {x}, {.order = 2}));
  CHECK(contains(
      to_string(gradcheck([](const Inputs& in) { return record<Halved>(in) * in[0]; }, {x})),
      "Halved"));

  Stepper stepper(sum(x * x));
  stepper.finish();
  CHECK(near(x.grad(), 2 * x));

  Profiler profiler;
  (void)(x * x);
  profiler.stop();
  const OpProfile::Cost cost = profiler.ops().at(0).forward;
  CHECK(cost.device_seconds <= cost.seconds);
  CHECK((cost.device_seconds > 0) == (device != plain_device()));
  CHECK((to_string(profiler).find("device ms") != std::string::npos) == (device != plain_device()));
}

TEST_CASE("clip_gradients scales as clip_grad_norm does, even where the squares overflow",
          "[device]") {
  const UseDevice there(tested_device());
  for (const double size : {0.0, 0.1, 7.0, 1e30}) {
    std::vector<Tensor> parameters = {variable({2}, DType::f32), variable({1, 1}, DType::f32)};
    parameters[0].set_grad(tensor({3, 0}) * size);
    parameters[1].set_grad(tensor({{-4}}) * size);
    CHECK(near(optim::clip_gradients(parameters, 1), tensor(5 * size)));
    CHECK(near(parameters[0].grad(), tensor({3, 0}) * std::min(size, 0.2)));
    CHECK(near(parameters[1].grad(), tensor({{-4}}) * std::min(size, 0.2)));
  }
  CHECK(optim::clip_gradients({}, 1).item<double>() == 0);
  CHECK(refuses<ValueError>([] { optim::clip_gradients({}, -1); }, {"max_norm"}));
}
