// Counts the calls of malloc and the locks in compiled calls that have settled.
#include <spool/spool.h>

#include <dlfcn.h>
#include <pthread.h>

#include <atomic>

namespace {

std::atomic<int64_t> mallocs = 0, locks = 0;

}  // namespace

// NOLINTBEGIN: these stand in front of the C library's own
extern "C" {
void* __libc_malloc(size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) noexcept { return ++mallocs, __libc_malloc(size); }
void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return ++mallocs, __libc_memalign(alignment, size);
}
int pthread_mutex_lock(pthread_mutex_t* mutex) noexcept {
  static int (*real)(pthread_mutex_t*) = nullptr;
  if (!real) real = reinterpret_cast<decltype(real)>(dlsym(RTLD_NEXT, "pthread_mutex_lock"));
  return ++locks, real(mutex);
}
}
// NOLINTEND

using namespace spool;

namespace {

void count_in(std::string_view name, int calls_to_settle, int calls,
              const std::function<void(int)>& call) {
  const auto count = [&](int first, int end) {
    mallocs = locks = 0;
    for (int i = first; i < end; ++i) call(i);
    return std::pair<int64_t, int64_t>(mallocs, locks);
  };
  const int64_t at_first = count(0, calls_to_settle).first;
  const auto [later, locked] = count(calls_to_settle, calls_to_settle + calls);
  fmt::print("{}: {} mallocs at first, then {} mallocs and {} locks. ", name, at_first, later,
             locked);
}

// With a layer of each kind.
void train() {
  nn::Sequential net(nn::Embedding(20, 16),
                     nn::TransformerEncoderLayer(16, 2, {.dim_feedforward = 32}), nn::LSTM(16, 16));
  nn::Sequential images(nn::Conv2d(16, 16, 3, {.padding = 1}), nn::BatchNorm2d(16), nn::ReLU(),
                        nn::MaxPool2d(2), nn::Flatten(), nn::Linear(64, 3));
  net.append(std::move(images));
  const std::vector<Tensor> parameters = net.parameters();
  optim::Adam adam(parameters);
  const Lod lod = Lod::from_lengths({{3, 0, 13}});
  const auto step = compile([&](const Tensor& text, const Tensor& labels) {
    adam.zero_grad();
    const Tensor states = net[2](net[1](net[0](text)));
    const Tensor logits = net[3](reshape(states, {16, 16, 4, 4}));
    const Tensor pooled = sequence_pool(with_lod(sort(logits, 1).values, lod), Pool::max);
    const Tensor loss = cross_entropy(logits, labels) + mean(pooled);
    loss.backward();
    optim::clip_gradients(parameters, 1);
    adam.step();
    return loss;
  });

  const Tensor text = randint(0, 20, {16, 16});
  const Tensor labels = randint(0, 3, {16});
  count_in("step", 8, 300, [&](int /*call*/) { step(text, labels); });
}

// On the host's own buffers, with a state, and with a gain that changes.
void play() {
  nn::Sequential net(nn::Linear(1, 32), nn::Tanh(), nn::Linear(32, 8));
  nn::LSTM lstm(8, 16);
  nn::Linear head(16, 1);
  nn::RecurrentState state = lstm.run(zeros({1, 1, 8})).state;
  state = {state.hidden.detach(), state.cell.detach()};
  std::array<float, 512> in{}, out{};
  const auto callback = compile([&](int64_t count, float gain) {
    const NoGrad untracked;
    const auto [y, next] = lstm.run(net(borrow(std::span(in).first(count), {count, 1, 1})), state);
    state = next;
    borrow(std::span(out).first(count), {count, 1, 1}).assign(head(y) * gain);
  });
  count_in("audio", 4 * 512, 1024,
           [&](int call) { callback(1 + call * 77 % 512, 1.0F / static_cast<float>(1 + call)); });
}

}  // namespace

int main() {
  train();
  play();
}
