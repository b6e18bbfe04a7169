#include <spool/ops/eigen.h>

#include <sys/wait.h>
#include <unistd.h>

#include <thread>

#include "support/devices.h"

TEST_CASE("a device that is not there is refused with the reason, and with those that are") {
  CHECK(Device("cpu") == Device());
  CHECK(to_string(devices().at(0)) == "cpu");
  for (const char* name : {"", "CPU", "tpu", "cuda:", "cuda:-1", "opencl:x", "cpu:0", "cuda:0 "})
    CHECK(refuses<DeviceError>([&] { (void)Device(name); }, {"a name is cpu", "here are: cpu"}));
  for (const char* name : {"cuda:99", "opencl:99"})
    CHECK(refuses<DeviceError>([&] { (void)Device(name); }, {name, "here are: cpu"}));
  for (const Device device : devices()) CHECK(contains(describe(device), to_string(device) + " ("));
}

TEST_CASE("factories and modules follow the default device, and _like ones their model",
          "[device]") {
  const Device device = tested_device();
  const Tensor outside = ones({2});
  {
    const UseDevice there(device);
    for (const Tensor& x : {zeros({2}), tensor(1), arange(3), eye(2), rand({2}), randperm(3),
                            from_vector<int>({1}), nn::Linear(2, 2).weight})
      CHECK(x.device() == device);
    std::array<float, 2> own{};
    CHECK(borrow(std::span(own), {2}).device().is_cpu());
    for (const Tensor& x : {zeros_like(outside), rand_like(outside), outside + 1})
      CHECK(x.device().is_cpu());
    Device elsewhere = device;
    std::thread([&] { elsewhere = default_device(); }).join();
    CHECK(elsewhere == outside.device());
  }
  CHECK(default_device() == outside.device());
  CHECK(randn_like(to(outside, device)).device() == device);
}

TEST_CASE("to() keeps values, strides' order and the LoD, and the gradient travels back",
          "[device]") {
  const Device device = tested_device();
  const Lod lod = Lod::from_lengths({{1, 2}});
  for (const Layout layout : {Layout::dense, Layout::column_major, Layout::strided}) {
    const Tensor x = relaid(with_lod(variable({3, 4}, DType::f32), lod), layout);
    const Tensor there = to(x, device);
    CHECK(there.device() == device);
    CHECK(there.lod() == lod);
    CHECK(to(there, device).is_same(there));
    CHECK(same(to(transpose(there, 0, 1), "cpu"), transpose(x, 0, 1)));
    CHECK(same(to(to(slice(there, 1, 1, 4, 2), make_plain_device()), "cpu"), slice(x, 1, 1, 4, 2)));
    sum(there * there).backward();
    CHECK(x.grad().device().is_cpu());
    CHECK(same(x.grad(), 2 * x));
  }
  CHECK(contains(to_string(to(tensor({1, 2}), device)), "[1., 2.], device=" + to_string(device)));
}

TEST_CASE("operands on two devices are refused by name, but a CPU number goes with any",
          "[device]") {
  const Device device = tested_device();
  const Tensor here = ones({2, 2});
  const Tensor there = to(here, device);
  const std::vector<std::pair<std::string, std::function<void()>>> calls = {
      {"Add", [&] { (void)(here + there); }},
      {"Mul", [&] { (void)(there * ones({1})); }},
      {"matmul", [&] { (void)matmul(there, here); }},
      {"less", [&] { (void)(here < there); }},
      {"concat", [&] { (void)concat({here, there}); }},
      {"+=", [&] { clone(here) += sum(there); }},
      {"IndexSelect", [&] { (void)index_select(there, 0, arange(2)); }},
      {"index_assign", [&] { index_assign(there, 0, arange(2), 1); }},
      {"cross_entropy", [&] { (void)cross_entropy(there, arange(2)); }},
      {"linear", [&] { (void)nn::Linear(2, 2)(there); }}};
  for (const auto& [op, call] : calls) {
    INFO(op);
    CHECK(refuses<DeviceError>(call, {op, "cpu", to_string(device)}));
  }

  const Tensor scale = tensor(3).set_requires_grad();
  const Tensor y = sum(stack({sum(there * scale * scale), scale}));
  const Tensor slope = grad(y, {scale}, {.create_graph = true})[0];
  CHECK(slope.device().is_cpu());
  CHECK(same(slope, tensor(25)));
  CHECK(same(grad(slope, {scale})[0], tensor(8)));
  CHECK(same(index_select(there, 0, tensor(1, DType::i64)), ones({1, 2})));
}

TEST_CASE("ops that make tensors of their own make them beside their operands", "[device]") {
  const Device device = tested_device();
  const auto compute = [](Device where) -> std::vector<Tensor> {
    manual_seed(1);
    const Lod lod = Lod::from_lengths({{1, 0, 3}});
    const Tensor x = with_lod(to(rand({4, 2}), where), lod);
    const Tensor ids = to(tensor({1, 0, 1, 1}, DType::i64), where);
    nn::GRU gru(2, 3, {.bias = false});
    nn::LayerNorm norm(Shape{2}, {.elementwise_affine = false});
    nn::BatchNorm1d batch(2, {.momentum = {}});
    for (nn::Module* module : std::array<nn::Module*, 2>{&gru, &batch}) module->to(where);
    const auto f = [](const Inputs& in) { return sum(in[0] * in[0]); };
    return {pad(x, 1, 1, 0),
            align_axis(tensor(2), x, 0),
            one_hot(ids, 2),
            sequence_mask(ids),
            sequence_lengths(x),
            sequence_pool(x, Pool::max),
            sequence_pool(x, Pool::mean),
            sequence_repeat(x, x),
            select_sequences(x, arange(2)),
            segment_pool(x, ids, 2, Pool::sum),
            scatter(x, 0, expand_dims(ids, 1), 5),
            bernoulli(x),
            normal(x, x),
            multinomial(x, 1),
            argmax(sum(x), 0),
            group_norm(x, 1),
            gru(x),
            norm(x),
            batch(x),
            batch.running_var,
            jacobian(f, {x})[0],
            hvp(f, {x}, {x}).gradients[0],
            nn::init::orthogonal(clone(x)),
            cross_entropy(x, ids, {.label_smoothing = 0.1})};
  };
  const std::vector<Tensor> expected = compute(Device());
  for (size_t i = 0; const Tensor& actual : compute(device)) {
    INFO("result " << i);
    CHECK(actual.device() == device);
    CHECK(near(actual, expected[i++], 1e-4));
  }
}

TEST_CASE("spans and Eigen's views show a mirror, and a write to it reaches the device",
          "[device]") {
  Tensor x = to(tensor({{1, 2}, {3, 4}}), tested_device());
  const std::span<const float> seen = x.data<float>();
  CHECK(seen[3] == 4);
  x += 1;
  CHECK(select(x, 0, 1).data<float>()[1] == 5);
  select(x, 0, 1).mutable_data<float>()[0] = 9;
  as_mutable_eigen<float>(transpose(x, 0, 1))(1, 0) = 7;
  CHECK(same(x * 1, tensor({{2, 7}, {9, 5}})));
  CHECK(as_eigen<float>(x).sum() == 23);
  CHECK(seen[2] == 9);

  const DeviceCounts before = device_counts();
  (void)(x + x);
  (void)x.data<float>();
  CHECK(device_counts().uploads == before.uploads);
  CHECK(device_counts().downloads == before.downloads);
  const std::span<float> late = x.mutable_data<float>();
  (void)(x + x);
  late[0] = 100;
  CHECK(x.data<float>()[0] == 2);
  x.assign(transpose(x, 0, 1));
  CHECK(same(x, tensor({{2, 9}, {7, 5}})));
}

TEST_CASE("an Operator over data() works on a device unchanged", "[device]") {
  struct Doubled final : Operator {
    std::string_view name() const override { return "Doubled"; }
    static Tensor twice(const Tensor& x) {
      Tensor y = zeros(x.shape());
      const Tensor dense = contiguous(x);
      std::ranges::transform(dense.data<float>(), y.mutable_data<float>().begin(),
                             [](float value) { return 2 * value; });
      return y;
    }
    Tensor forward(Inputs in) override { return twice(in[0]); }
    Gradients backward(const Tensor& grad) override { return {twice(grad)}; }
  };
  const Tensor x = to(tensor({1, 2}), tested_device()).set_requires_grad();
  sum(record<Doubled>({x}) * x).backward();
  CHECK(x.grad().device() == x.device());
  CHECK(same(x.grad(), tensor({4, 8})));
}

TEST_CASE("a device's memory is pooled, and running out of it loses nothing", "[device]") {
  const Device device = tested_device();
  const UseDevice there(device);
  release_cached_memory(device);
  const int64_t before = memory_use(device).in_use;
  const Tensor kept = ones({1024});
  (void)zeros({4096});
  CHECK(memory_use(device).in_use == before + 4096);
  CHECK(memory_use(device).cached == 16384);
  CHECK(refuses<MemoryError>([] { (void)zeros({int64_t{1} << 45}); },
                             {"cannot allocate", to_string(device)}));
  CHECK(memory_use(device).cached == 0);
  CHECK(sum(kept).item<float>() == 1024);
}

TEST_CASE("a module that does not fit on a device stays whole where it was") {
  const Device small = make_plain_device(true, 6000);
  nn::Sequential net(nn::Linear(32, 32), nn::Linear(32, 32));
  CHECK(refuses<MemoryError>([&] { net.to(small); }));
  for (const Tensor& parameter : net.parameters()) CHECK(parameter.device().is_cpu());
  CHECK(to(ones({1280}), small).numel() == 1280);  // in what the pool had kept
}

TEST_CASE("a device without float64 refuses it, and trains, samples and saves without it") {
  const Device device = make_plain_device(false);
  const UseDevice there(device);
  CHECK(
      refuses<DTypeError>([] { (void)zeros({2}, DType::f64); }, {to_string(device), "no float64"}));
  nn::Linear net(3, 2);
  nn::init::orthogonal(net.weight);
  optim::Adam adam(net.parameters());
  const Tensor x = bernoulli(rand({4, 3}));
  cross_entropy(net(x), flatten(multinomial(ones({4, 2}), 1))).backward();
  CHECK(optim::clip_grad_norm(net.parameters(), 1) > 0);
  adam.step();
  CHECK(gradcheck([](const Inputs& in) { return tanh(in[0]); }, {variable({3}, DType::f32)}));

  const TemporaryFolder folder;
  nn::Checkpoint checkpoint;
  double best = 0.25;
  checkpoint.add("net", net).add("adam", adam).add("best", best).save(folder.path("run"));
  const Tensor saved = clone(net.weight);
  nn::init::zeros(net.weight);
  checkpoint.load(folder.path("run"));
  CHECK(allclose(net.weight, saved));
}

TEST_CASE("a bad index is refused by the next wait, and until then nothing is overwritten",
          "[device]") {
  const UseDevice there(tested_device());
  nn::Embedding table(5, 3);
  optim::Adam adam(table.parameters());
  Tensor count = zeros({});
  const auto step = [&](const Tensor& ids, const Tensor& labels) {
    adam.zero_grad();
    cross_entropy(table(ids), labels).backward();
    adam.step();
    count += 1;
  };
  step(arange(3), arange(3));
  const TensorMap before =
      clone(TensorMap{{"weight", table.weight}, {"mean", adam.state_dict().at("state.0.exp_avg")}});
  CHECK(refuses<IndexError>(
      [&] {
        step(tensor({0, 1'000'000'000, -7}, DType::i64), arange(3));
        step(arange(3), arange(3));
        table.weight.assign(to(ones({5, 3}), "cpu"));
        synchronize();
      },
      {"embedding: index 1000000000 is out of range for axis 0 of [5, 3]"}));
  CHECK(refuses<IndexError>(
      [&] {
        step(arange(3), arange(3) + 1);
        (void)count.item<float>();
      },
      {"cross_entropy: the target 3"}));
  CHECK(same(table.weight, before.at("weight")));
  CHECK(same(adam.state_dict().at("state.0.exp_avg"), before.at("mean")));
  step(arange(3), arange(3));
  CHECK(count.item<float>() == 2);
}

TEST_CASE("loading does not go ahead while an error is pending", "[device]") {
  const UseDevice there(tested_device());
  const TemporaryFolder folder;
  nn::Linear net(2, 2);
  int epoch = 1;
  nn::Checkpoint checkpoint;
  checkpoint.add("net", net).add("epoch", epoch).save(folder.path("run"));
  epoch = 2;
  CHECK(refuses<IndexError>([&] {
    (void)one_hot(arange(3), 2);
    checkpoint.load(folder.path("run"));
  }));
  CHECK(epoch == 2);
}

TEST_CASE("a thread hears of its bad index though another has waited first", "[device]") {
  const UseDevice there(tested_device());
  CHECK(refuses<IndexError>(
      [] {
        const Tensor hot = one_hot(arange(3), 2);
        std::thread([] { refuses<IndexError>(&synchronize); }).join();
        (void)(hot + 1);
      },
      {"one_hot", "index 2"}));
  CHECK_NOTHROW(synchronize());
}

TEST_CASE("a forked child is refused a device, and does not hang", "[device]") {
  const Tensor x = to(ones({2}), tested_device());
  const pid_t child = fork();
  if (child == 0)
    _exit(refuses<DeviceError>([&] { (void)x.to_vector<float>(); }, {"forked"}) ? 0 : 1);
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

TEST_CASE("threads share a device", "[device]") {
  const Device device = tested_device();
  std::array<float, 3> totals{};
  {
    std::vector<std::jthread> threads;
    threads.reserve(totals.size());
    for (float& total : totals) {
      threads.emplace_back([&] {
        const UseDevice there(device);
        Tensor x = zeros({100});
        for (int i = 0; i < 50; ++i) x = x + ones({100});
        total = sum(x).item<float>();
      });
    }
  }
  CHECK(totals == std::array<float, 3>{5000, 5000, 5000});
}
