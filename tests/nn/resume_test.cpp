#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <random>

#include "support/testing.h"

namespace {

// A run with every kind of state. Its epochs have five batches, the last one short.
// fixtures/checkpoint_v1.safetensors is its checkpoint after train_to(7), and is never remade.
struct ResumableRun {
  explicit ResumableRun(uint64_t seed = 1, int64_t rows = 18)
      : x((manual_seed(seed), reshape(sin(arange(3.0 * static_cast<double>(rows))), {rows, 3}))) {
    adam.set_schedule(optim::warm_up(4, optim::cosine_decay(200)));
    checkpoint.add("model", net).add("optimizer", adam).add("loader", loader).add("noise", noise);
    checkpoint.add("average", average).add("seen", seen).add("total", total);
  }

  void train_to(int64_t last, const std::function<void()>& after_step = [] {}) {
    while (adam.steps() < last) {
      for (const auto& [batch] : loader) {
        adam.zero_grad();
        const Tensor loss = mse_loss(net(batch), noisy(cos(sum(batch, 1, true))));
        loss.backward();
        adam.step();
        average = 0.9 * average + 0.1 * loss.detach();
        seen += batch.size(0);
        total += loss.item<double>();
        after_step();
        if (adam.steps() == last) break;
      }
    }
  }

  Tensor noisy(const Tensor& y) {
    const UseGenerator own_stream(noise);
    return y + 0.01 * randn(y.shape());
  }

  std::string bytes() const {
    const TemporaryFolder folder;
    checkpoint.save(folder.path("now"));
    return read_file(folder.path("now"));
  }

  Tensor x;
  nn::DataLoader<1> loader{{x}, {.batch_size = 4, .shuffle = true}};
  nn::Sequential net{nn::Linear(3, 4), nn::BatchNorm1d(4), nn::Tanh(), nn::Dropout(0.25),
                     nn::Linear(4, 1)};
  optim::AdamW adam{net.parameters(), {.lr = 0.05, .eps = 1e-3}};
  Generator noise{UINT64_MAX - 5};
  Tensor average = zeros({});
  int64_t seen = 0;
  double total = 0;
  nn::Checkpoint checkpoint;
};

std::string bytes_of_unbroken_run(int64_t steps) {
  ResumableRun run;
  run.train_to(steps);
  return run.bytes();
}

std::vector<int64_t> ids_of_loop(nn::DataLoader<1>& loader) {
  std::vector<int64_t> ids;
  for (const auto& [id] : loader) ids.push_back(id.item<int64_t>());
  return ids;
}

// When a process is to die: some steps after it has resumed, and then by the clock or in a save.
struct Doom {
  int64_t steps;
  suseconds_t microseconds;
  rlim_t bytes;  ///< into the next save; 0 leaves it to the clock

  void arm() const {
    for (const int signal : {SIGALRM, SIGXFSZ}) std::signal(signal, [](int) { raise(SIGKILL); });
    const rlimit size{bytes, bytes};
    const itimerval timer{{}, {0, microseconds}};
    if (bytes > 0 ? setrlimit(RLIMIT_FSIZE, &size) : setitimer(ITIMER_REAL, &timer, nullptr))
      _exit(1);
  }
};

[[noreturn]] void train_until_killed(const std::string& path, const Doom& doom) {
  try {
    ResumableRun run;
    if (std::filesystem::exists(path)) run.checkpoint.load(path);
    const int64_t first = run.adam.steps();
    run.train_to(first + 9, [&] {
      if (run.adam.steps() == first + doom.steps) doom.arm();
      if (run.adam.steps() % 3 == 0) run.checkpoint.save(path);
    });
    sleep(10);  // the clock may be slower than these steps
  } catch (const Error& error) {
    fmt::print(stderr, "{}\n", error.what());
  }
  _exit(1);
}

}  // namespace

TEST_CASE("a run resumed after any step ends with the bits of an unbroken one") {
  const TemporaryFolder folder;
  const std::string path = folder.path("run");
  const std::string unbroken = bytes_of_unbroken_run(12);
  for (const int64_t stop : {0, 1, 4, 5, 6, 10}) {
    ResumableRun first;
    first.train_to(stop);
    first.checkpoint.save(path);
    ResumableRun second(99);
    second.checkpoint.load(path);
    second.train_to(12);
    CHECK(second.bytes() == unbroken);
  }
}

TEST_CASE("a run killed at 20 random moments, half of them in a save, ends with the same bits") {
  const TemporaryFolder folder;
  const std::string path = folder.path("run");
  const size_t file_size = bytes_of_unbroken_run(1).size();
  std::mt19937 random(5);
  for (int round = 0; round < 20; ++round) {
    const Doom doom{static_cast<int64_t>(1 + random() % 6),
                    static_cast<suseconds_t>(1 + random() % 2000),
                    round % 2 == 0 ? 1 + random() % (file_size - 1) : 0};
    const pid_t child = fork();
    if (child == 0) train_until_killed(path, doom);
    int status = 0;
    REQUIRE(waitpid(child, &status, 0) == child);
    REQUIRE((WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL));
  }
  ResumableRun run;
  run.checkpoint.load(path);
  CHECK(run.adam.steps() >= 15);
  run.train_to(190);
  const std::string resumed = run.bytes();
  CHECK(resumed == bytes_of_unbroken_run(190));
  CHECK(std::isfinite(run.total));
}

TEST_CASE("a checkpoint of format version 1 opens and resumes") {
  ResumableRun unbroken;
  unbroken.train_to(12);
  ResumableRun run(99);
  run.checkpoint.load(SPOOL_TESTS_DIR "/fixtures/checkpoint_v1.safetensors");
  CHECK(run.adam.steps() == 7);
  CHECK(run.loader.epoch() == 1);
  CHECK(run.seen == 26);
  run.train_to(12);
  CHECK(run.seen == unbroken.seen);
  CHECK(run.noise.state() == unbroken.noise.state());
  // Another processor may round differently.
  CHECK(near(run.average, unbroken.average, 1e-4));
  for (const auto& [key, values] : unbroken.net.state_dict())
    CHECK(near(run.net.state_dict().at(key), values, 1e-4));
}

TEST_CASE("a checkpoint that does not fit lists every fault, and changes no part") {
  const TemporaryFolder folder;
  const std::string path = folder.path("run");
  ResumableRun saved(2, 22);
  int only_there = 0;
  float retyped = 0;
  saved.checkpoint.add("only_there", only_there).add("retyped", retyped);
  saved.train_to(2);
  saved.checkpoint.save(path);

  ResumableRun run;
  int only_here = 0;
  run.checkpoint.add("only_here", only_here).add("retyped", only_here);
  run.train_to(3);
  const std::string before = run.bytes();
  CHECK(refuses<FileError>([&] { run.checkpoint.load(path); },
                           {path, "nothing was loaded", "In \"loader\"",
                            "samples was 22 when saved, but is 18 here", "no part \"only_here\"",
                            "a part \"only_there\"", "\"retyped\" is float32, but must be int32"}));
  CHECK(run.bytes() == before);
}

TEST_CASE("a load is undone when a part of the user's own throws") {
  struct Fussy {
    TensorMap state_dict() const { return {}; }
    void load_state_dict(const TensorMap& /*state*/) { throw ShapeError("not today"); }
  } fussy;
  const TemporaryFolder folder;
  nn::DataLoader loader({arange(3)});
  int count = 1;
  nn::Checkpoint checkpoint;
  checkpoint.add("loader", loader).add("count", count).add("fussy", fussy);
  checkpoint.save(folder.path("run"));
  count = 2;
  loader.begin();
  CHECK(refuses<ShapeError>([&] { checkpoint.load(folder.path("run")); }, {"not today"}));
  CHECK(count == 2);
  CHECK(ids_of_loop(loader).size() == 3);
  CHECK(loader.epoch() == 2);
}

TEST_CASE("a newer version, plain weights, a cut file and a bad name are refused") {
  const TemporaryFolder folder;
  const std::string path = folder.path("run");
  nn::Checkpoint checkpoint;
  checkpoint.save(path);
  const std::string whole = read_file(path);
  const TensorMap tensors = load_safetensors(path);
  const auto load = [&] { checkpoint.load(path); };
  save_safetensors(path, tensors, {{"spool.checkpoint", "2"}});
  CHECK(refuses<FileError>(load, {path, "format version 2", "reads up to 1"}));
  for (const char* version : {"", "0", "1.5", "one"}) {
    save_safetensors(path, tensors, {{"spool.checkpoint", version}});
    CHECK(refuses<FileError>(load, {path, "is no format version"}));
  }
  save_safetensors(path, tensors);
  CHECK(refuses<FileError>(load, {path, "is no checkpoint", "load_state_dict"}));
  folder.write("run", whole.substr(0, whole.size() - 1));
  CHECK(refuses<FileError>(load, {path}));

  int count = 0;
  for (const char* name : {"", "a.b", "random"})
    CHECK(refuses<ValueError>([&] { checkpoint.add(name, count); }, {"Checkpoint", name}));
}

TEST_CASE("numbers come back exactly, and one part can be read alone") {
  const TemporaryFolder folder;
  const std::string path = folder.path("run");
  ResumableRun run;
  uint64_t large = UINT64_MAX - 1;
  bool flag = true;
  run.checkpoint.add("large", large).add("flag", flag).save(path);
  large = 0;
  flag = false;
  run.checkpoint.load(path);
  CHECK(large == UINT64_MAX - 1);
  CHECK(flag);

  ResumableRun other(2);
  other.net.load_state_dict(nn::Checkpoint::read(path, "model"));
  CHECK(same(other.net.parameters()[0], run.net.parameters()[0]));
  CHECK(nn::Checkpoint::read(path, "flag").at("flag").item<bool>());
  CHECK(refuses<FileError>([&] { nn::Checkpoint::read(path, "net"); },
                           {path, "no part \"net\"", "\"model\""}));
}

TEST_CASE("a loaded loader gives the rest of its epoch, or the next one if the loop had run out") {
  nn::DataLoader loader({arange(6)}, {.shuffle = true});
  std::vector<int64_t> first;
  std::vector<TensorMap> states;
  for (const auto& [id] : loader) {
    first.push_back(id.item<int64_t>());
    states.push_back(loader.state_dict());
  }
  const TensorMap between = loader.state_dict();
  const std::vector<int64_t> second = ids_of_loop(loader);

  nn::DataLoader other({arange(6)}, {.shuffle = true});
  for (int done = 1; done <= 6; ++done) {
    other.load_state_dict(states[done - 1]);
    CHECK(other.epoch() == 0);
    CHECK(ids_of_loop(other) == std::vector(first.begin() + done, first.end()));
    CHECK(ids_of_loop(other) == second);
  }
  other.load_state_dict(between);
  CHECK(other.epoch() == 1);
  CHECK(ids_of_loop(other) == second);

  auto running = other.begin();
  other.load_state_dict(states[2]);
  CHECK((*++running)[0].item<int64_t>() == first[3]);
}

TEST_CASE("a loader refuses the state of one with other data or options") {
  TensorMap state = nn::DataLoader({zeros({6, 2})}, {.batch_size = 2}).state_dict();
  state["batch"].assign(9);
  nn::DataLoader loader({zeros({6, 3})}, {.batch_size = 3, .shuffle = true, .drop_last = true});
  CHECK(refuses<ValueError>([&] { loader.load_state_dict(state); },
                            {"elements was 12 when saved, but is 18", "batch_size was 2",
                             "shuffle was 0", "drop_last was 0", "9 batches"}));
}

TEST_CASE("a checkpoint with any one value changed is refused") {
  const TemporaryFolder folder;
  Tensor x = randn({3}), half = ones({2}, DType::bf16);
  nn::Checkpoint checkpoint;
  checkpoint.add("x", x).add("half", half).save(folder.path("good"));
  const std::string good = read_file(folder.path("good"));
  for (size_t back = 1; back <= 32; ++back) {
    std::string bad = good;
    bad[bad.size() - back] ^= 1;
    CHECK(refuses<FileError>([&] { checkpoint.load(folder.write("bad", bad)); }, {"damaged"}));
  }
  CHECK_NOTHROW(checkpoint.load(folder.path("good")));
}
