#include <mpi.h>

#include <cmath>

#include "nn/mpi/ranks.h"

namespace {

// What has been handed to MPI to be summed.
int64_t elements_sent = 0;

nn::Sequential make_mlp(int64_t hidden = 16) {
  nn::Sequential net(nn::Linear(6, hidden), nn::Tanh(), nn::Linear(hidden, 16), nn::ReLU(),
                     nn::Linear(16, 3));
  net.to(DType::f64);
  return net;
}

// Scores the next token at each place of a ragged batch. Its head is tied to its embedding.
struct Tagger : nn::Layer {
  nn::Embedding& embedding = add("embedding", nn::Embedding(7, 5));
  nn::LSTM& lstm = add("lstm", nn::LSTM(5, 5));
  nn::Linear& head = add("head", nn::Linear(5, 7));

  Tagger() {
    tie(head.weight, embedding.weight);
    to(DType::f64);
  }

  Tensor forward(const Tensor& ids) override {
    const Tensor states = lstm(embedding(ids));
    return head(states + sequence_expand(sequence_pool(states, Pool::mean), states));
  }
};

struct Scalars : nn::Module {
  Tensor a = parameter("a", ones({}, DType::f64));
  Tensor b = parameter("b", ones({}));
  Tensor c = parameter("c", ones({}, DType::f64));
  Tensor d = parameter("d", ones({}));
};

void check_matches(const mpi::Group& group, const nn::Module& model, const nn::Module& expected,
                   double tolerance) {
  for (const auto& [name, values] : model.state_dict()) {
    INFO(name);
    CHECK(near(values, expected.state_dict().at(name), tolerance));
    CHECK(same_on_all_ranks(group, values));
  }
}

struct Recipe {
  int accumulate = 1;
  bool hold_back = false;
  int64_t bucket_bytes = 256;
  bool compiles = false;  // on the ranks
};

// 50 steps, in one process and on the ranks. `inputs` has 8 * k + 1 samples, so each epoch ends on
// a batch that leaves all ranks but the first with nothing.
void check_trains_as_one_process(const auto& make_model, const Tensor& inputs,
                                 const Tensor& targets, Recipe recipe) {
  const mpi::Group group;
  const auto train = [&](bool on_ranks) {
    manual_seed(on_ranks ? 7 + group.rank() : 7);
    auto model = make_model();
    nn::DataLoader loader({inputs, targets}, {.batch_size = 8, .shuffle = true});
    optim::AdamW adam(model.parameters(), {.lr = 0.02});
    std::optional<mpi::DataParallel> parallel;
    if (on_ranks)
      parallel.emplace(group, model, loader, mpi::DataParallelOptions{recipe.bucket_bytes});

    const auto learn = [&](const Tensor& x, const Tensor& y) {
      Tensor loss = cross_entropy(model(x), y);
      loss.backward();
      return loss;
    };
    const auto compiled = compile(learn);

    Inputs losses;
    for (int batches = 0; adam.steps() < 50;) {
      for (const auto& [x, y] : loader) {
        const bool stepping = ++batches % recipe.accumulate == 0;
        if (parallel && !y.lod().empty()) parallel->weigh(y.numel());
        if (parallel) parallel->set_sync(stepping || !recipe.hold_back);
        const Tensor loss = on_ranks && recipe.compiles ? compiled(x, y) : learn(x, y);
        losses.push_back(parallel ? parallel->mean(loss) : loss.detach());
        if (!stepping) continue;
        optim::clip_grad_norm(model.parameters(), 0.5);
        adam.step();
        adam.zero_grad();
        if (adam.steps() == 50) break;
      }
    }
    return std::pair(std::move(model), stack(losses, 0));
  };
  const auto [alone, losses_alone] = train(false);
  const auto [together, losses] = train(true);
  check_matches(group, together, alone, 1e-10);
  CHECK(near(losses, losses_alone, 1e-10));
  CHECK(mean(slice(losses, 0, -15, losses.numel())).template item<double>() <
        mean(slice(losses, 0, 0, 15)).template item<double>());
}

const std::vector<Recipe> recipes = {{},
                                     {.bucket_bytes = 1 << 20},
                                     {.accumulate = 2},
                                     {.compiles = true},
                                     {.accumulate = 3, .hold_back = true, .compiles = true},
                                     {.accumulate = 3, .hold_back = true, .bucket_bytes = 1}};

}  // namespace

// MPI's profiling interface: this stands in front of the library's own.
extern "C" int MPI_Iallreduce(const void* own, void* sum, int count,  // NOLINT
                              MPI_Datatype type, MPI_Op op, MPI_Comm ranks, MPI_Request* request) {
  elements_sent += count;
  return PMPI_Iallreduce(own, sum, count, type, op, ranks, request);
}

TEST_CASE("an MLP trains on the ranks as it does in one process") {
  const Tensor inputs = randn({33, 6}, DType::f64);
  const Tensor targets = argmax(slice(inputs, 1, 0, 3), 1);
  for (const Recipe& recipe : recipes)
    check_trains_as_one_process([] { return make_mlp(); }, inputs, targets, recipe);
}

TEST_CASE("a LoD model, weighed by tokens, trains on the ranks as it does in one process") {
  const Lod lod = Lod::from_lengths({randint(0, 9, {25}).to_vector<int64_t>()});
  const Tensor ids = with_lod(randint(0, 6, {lod.rows()}), lod);
  for (const Recipe& recipe : recipes)
    check_trains_as_one_process([] { return Tagger(); }, ids, ids + 1, recipe);
}

TEST_CASE("a parameter gets the gradient of the ranks that used it, or none if none did") {
  const mpi::Group group;
  Scalars model;
  const mpi::DataParallel parallel(group, model, {.bucket_bytes = GENERATE(1, 100)});
  for (int round = 0; round < 2; ++round) {
    model.zero_grad();
    // What one round leaves in a bucket must not show in the next.
    const bool uses_b = group.rank() == (round == 0 ? 0 : group.size() - 1);
    (uses_b ? model.a * 2 + model.b * 12 : model.a * 2).backward();
    CHECK(near(model.a.grad(), full({}, 2, DType::f64), 1e-15));
    CHECK(near(model.b.grad(), full({}, 12.0 / group.size())));
    CHECK(!model.c.grad().defined());
    CHECK(!model.d.grad().defined());
  }
}

TEST_CASE("gradients may come in another order on each rank") {
  const mpi::Group group;
  Scalars model;
  const mpi::DataParallel parallel(group, model, {.bucket_bytes = 1});
  const std::vector<Tensor> parameters = model.parameters();
  Tensor loss = zeros({}, DType::f64);
  for (int i = 0; i < 4; ++i) {
    const int k = (i + group.rank()) % 4;
    loss = loss + cast(parameters[k], DType::f64) * (10 * k + group.rank());
  }
  loss.backward();
  for (int k = 0; k < 4; ++k)
    CHECK(std::abs(parameters[k].grad().item<double>() - 10 * k - (group.size() - 1) / 2.0) < 1e-5);
}

TEST_CASE("a rank with no weight adds nothing, whether it has NaN or skips its backward") {
  const mpi::Group group;
  Scalars model;
  mpi::DataParallel parallel(group, model);
  CHECK(parallel.weigh(is_last(group) ? 5 : 0) == 5);
  const Tensor loss = is_last(group) ? model.a * 3 : (model.a + model.c) * NAN;
  loss.backward();
  CHECK(parallel.mean(loss).item<double>() == 3);
  is_last(group) ? (model.a * 4).backward() : parallel.skip_backward();
  CHECK(model.a.grad().item<double>() == 7);
  CHECK(!model.c.grad().defined());
  CHECK(refuses<ValueError>([&] { parallel.weigh(NAN); }, {"weigh"}));
}

TEST_CASE("parameters may be frozen, thawed and converted on the way") {
  const mpi::Group group;
  Scalars model;
  model.a.set_requires_grad(false);
  mpi::DataParallel parallel(group, model);
  const auto pass = [&] { ((model.a + model.b + model.c) * group.rank()).backward(); };
  const double mean_rank = (group.size() - 1) / 2.0;
  pass();
  CHECK(!model.a.grad().defined());
  parallel.set_sync(false);
  pass();
  model.unfreeze();
  model.to(DType::f64);
  parallel.set_sync(true);
  pass();
  CHECK(near(model.a.grad(), full({}, mean_rank, DType::f64)));
  CHECK(near(model.b.grad(), full({}, 3 * mean_rank, DType::f64)));
}

TEST_CASE("a pass that does not sync sends nothing, and zero_grad drops what it kept back") {
  const mpi::Group group;
  Scalars model;
  mpi::DataParallel parallel(group, model);
  parallel.set_sync(false);
  elements_sent = 0;
  (model.a * 100 + model.c).backward();
  CHECK(elements_sent == 0);
  model.zero_grad();
  parallel.set_sync(true);
  (model.a * 2).backward();
  CHECK(near(model.a.grad(), full({}, 2, DType::f64)));
  CHECK(!model.c.grad().defined());
}

TEST_CASE("buckets are sent while the pass goes on, and are not held up by an unused parameter") {
  const mpi::Group group;
  if (group.size() == 1) return;
  Scalars model;
  const mpi::DataParallel parallel(group, model, {.bucket_bytes = 1});
  const Tensor first = model.a * 2;
  const Tensor second = tanh(first) * model.b;
  // By now c is complete. Ranks that are late get the time to announce their pass.
  second.register_hook([](const Tensor& /*grad*/) {
    for (int round = 0; round < 10; ++round) MPI_Barrier(MPI_COMM_WORLD);
  });
  int64_t sent_before_the_last_op = 0;
  first.register_hook([&](const Tensor& /*grad*/) { sent_before_the_last_op = elements_sent; });
  elements_sent = 0;
  (second * 3 * model.c).backward();
  CHECK(sent_before_the_last_op == 6);  // d, c and b, each with its count of users
  CHECK(elements_sent == 8);
}

TEST_CASE("one pass may go through two models, and grad() stays on its rank") {
  const mpi::Group group;
  Scalars one, two;
  const double mean_rank = (group.size() - 1) / 2.0;
  {
    const mpi::DataParallel first(group, one), second(group, two);
    (one.a * two.a * two.c * one.c * group.rank()).backward();
    for (const Tensor& each : {one.a, one.c, two.a, two.c})
      CHECK(near(each.grad(), full({}, mean_rank, DType::f64), 1e-15));
    if (is_last(group)) CHECK(grad(one.a * 5, {one.a})[0].item<double>() == 5);
    if (group.size() > 1) {
      CHECK(refuses<ValueError>([&] { const mpi::DataParallel again(group, one); }, {"\"a\""}));
      CHECK(refuses<mpi::RankError>([&] { ((is_last(group) ? one : two).a * 2).backward(); }));
    }
  }
  (one.b * group.rank()).backward();
  CHECK(one.b.grad().item<int>() == group.rank());
}

TEST_CASE("ranks may reach two models in any order, or skip both") {
  const mpi::Group group;
  Scalars one, two;
  mpi::DataParallel first(group, one), second(group, two);
  const Tensor early = (is_last(group) ? one : two).a * 3;
  const Tensor late = (is_last(group) ? two : one).a * 3;
  (early + late).backward();
  if (group.rank() == 0) {
    (two.b * 1 + one.b * 1).backward();
  } else {
    first.skip_backward();
    second.skip_backward();
  }
  for (const Scalars* model : {&one, &two}) {
    CHECK(near(model->a.grad(), full({}, 3, DType::f64), 1e-15));
    CHECK(near(model->b.grad(), full({}, 1.0 / group.size(), model->b.dtype())));
  }
}

TEST_CASE("a pass that would create a graph is refused, and training goes on") {
  const mpi::Group group;
  Scalars model;
  const mpi::DataParallel parallel(group, model);
  if (group.size() > 1) {
    for (const Tensor& y : {model.a * model.a, model.a + 1})
      CHECK(refuses<TapeError>([&] { y.backward({.create_graph = true}); }, {"create a graph"}));
  }
  (model.a * 2).backward();
  CHECK(near(model.a.grad(), full({}, 2, DType::f64), 1e-15));
}

TEST_CASE("every rank has rank 0's buffers, at the start and after each pass") {
  const mpi::Group group;
  nn::BatchNorm1d norm(3), alone(3);
  norm.running_mean.assign(group.rank());
  const mpi::DataParallel parallel(group, norm);
  check_matches(group, norm, alone, 0);
  const Tensor x = randn({4, 3});
  sum(norm(x)).backward();
  alone(group.broadcast(x));
  check_matches(group, norm, alone, 0);
}

TEST_CASE("different models are refused on every rank, with the first difference") {
  const mpi::Group group;
  if (group.size() == 1) return;
  const auto refused = [&](nn::Sequential net, const std::vector<std::string>& parts) {
    return refuses<mpi::RankError>([&] { const mpi::DataParallel parallel(group, net); }, parts);
  };
  const std::string last = fmt::format("rank {} has ", group.size() - 1);
  CHECK(refused(make_mlp(is_last(group) ? 17 : 16),
                {"rank 0 has the parameter \"0.weight\", float64 [16, 6]",
                 last + "the parameter \"0.weight\", float64 [17, 6]"}));
  CHECK(refused(nn::Sequential(nn::Linear(2, 2, {.bias = !is_last(group)})),
                {"\"0.bias\"", last + "nothing more"}));
  CHECK(refused(nn::Sequential(nn::BatchNorm1d(2, {.track_running_stats = is_last(group)})),
                {"rank 0 has nothing more", last + "the buffer"}));
  const auto partly_frozen = [&] {
    nn::Sequential net = make_mlp();
    net.parameters()[3].set_requires_grad(!is_last(group));
    return net;
  };
  CHECK(refused(partly_frozen(), {last + "the frozen parameter \"2.bias\""}));
}

TEST_CASE("a run resumes from one process's checkpoint and back, and with dropout to the bit") {
  const mpi::Group group;
  const TemporaryFolder folder;
  const std::string own_path = folder.path("run");
  const auto letters =
      group.broadcast(from_vector<uint8_t>({own_path.begin(), own_path.end()})).to_vector<char>();
  const std::string path(letters.begin(), letters.end());
  const Tensor inputs = randn({21, 6}, DType::f64);

  // Goes on from the file, if it is there, up to a count of steps, and saves.
  const auto run = [&](bool on_ranks, double dropout, int64_t steps, const std::string& file) {
    manual_seed(3);
    nn::Sequential net(nn::Dropout(dropout), make_mlp());
    nn::DataLoader loader({inputs}, {.batch_size = 6, .shuffle = true});
    optim::Adam adam(net.parameters(), {.lr = 0.02});
    std::optional<mpi::DataParallel> parallel;
    if (on_ranks) parallel.emplace(group, net, loader);
    nn::Checkpoint checkpoint;
    checkpoint.add("model", net).add("optimizer", adam).add("loader", loader);
    if (std::filesystem::exists(file))
      on_ranks ? parallel->load(checkpoint, file) : checkpoint.load(file);
    while (adam.steps() < steps) {
      for (const auto& [x] : loader) {
        adam.zero_grad();
        const Tensor noisy = x + dropout * randn_like(x);  // the ranks draw different amounts
        mse_loss(net(noisy), slice(x, 1, 0, 3)).backward();
        adam.step();
        if (adam.steps() == steps) break;
      }
    }
    group.barrier();
    if (on_ranks) parallel->save(checkpoint, file);
    if (!on_ranks && group.rank() == 0) checkpoint.save(file);
    group.barrier();
    return net;
  };

  run(false, 0, 5, path + "1");
  run(true, 0, 10, path + "1");
  check_matches(group, run(false, 0, 15, path + "1"), run(false, 0, 15, path + "2"), 1e-10);

  run(true, 0.3, 5, path + "3");
  check_matches(group, run(true, 0.3, 10, path + "3"), run(true, 0.3, 10, path + "4"), 0);

  // The ranks' streams differ, also where the file has only one.
  for (const char* file : {"2", "5"}) {
    run(true, 0, 0, path + file);
    auto draws = concat(group.all_gather(rand({1}, DType::f64))).to_vector<double>();
    std::ranges::sort(draws);
    CHECK(std::ranges::adjacent_find(draws) == draws.end());
  }
  CHECK(refuses<FileError>([&] { run(true, 0, 0, path + "/no/folder"); }, {"/no/folder"}));
}

TEST_CASE("ranks on different instruction sets keep one set of weights") {
  const mpi::Group group;
  const std::string best = instruction_set();
  if (group.rank() == 1) set_instruction_set(instruction_sets().back());
  nn::Linear layer(40, 30);
  const mpi::DataParallel parallel(group, layer);
  optim::Adam adam(layer.parameters(), {.weight_decay = 0.1});
  for (int step = 0; step < 20; ++step) {
    adam.zero_grad();
    mean(square(layer(randn({4, 40})))).backward();
    optim::clip_gradients(layer.parameters(), 0.1);
    adam.step();
  }
  CHECK(same(layer.weight, group.broadcast(layer.weight)));
  set_instruction_set(best);
}
