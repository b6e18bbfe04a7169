// Counts the calls of malloc in the replays of a step that has a layer of each kind.
#include <spool/spool.h>

#include <atomic>

namespace {

std::atomic<int64_t> mallocs = 0;

}  // namespace

// NOLINTBEGIN: these stand in front of the C library's own
extern "C" {
void* __libc_malloc(size_t size);
void* __libc_memalign(size_t alignment, size_t size);

void* malloc(size_t size) noexcept { return ++mallocs, __libc_malloc(size); }
void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return ++mallocs, __libc_memalign(alignment, size);
}
}
// NOLINTEND

using namespace spool;

int main() {
  nn::Sequential net(nn::Embedding(20, 16),
                     nn::TransformerEncoderLayer(16, 2, {.dim_feedforward = 32}), nn::LSTM(16, 16));
  nn::Sequential images(nn::Conv2d(16, 16, 3, {.padding = 1}), nn::BatchNorm2d(16), nn::ReLU(),
                        nn::MaxPool2d(2), nn::Flatten(), nn::Linear(64, 3));
  net.append(std::move(images));
  optim::Adam adam(net.parameters());
  const Lod lod = Lod::from_lengths({{3, 0, 13}});
  const auto step = compile([&](const Tensor& text, const Tensor& labels) {
    adam.zero_grad();
    const Tensor states = net[2](net[1](net[0](text)));
    const Tensor logits = net[3](reshape(states, {16, 16, 4, 4}));
    const Tensor pooled = sequence_pool(with_lod(sort(logits, 1).values, lod), Pool::max);
    const Tensor loss = cross_entropy(logits, labels) + mean(pooled);
    loss.backward();
    optim::clip_gradients(net.parameters(), 1);
    adam.step();
    return loss;
  });

  const Tensor text = randint(0, 20, {16, 16});
  const Tensor labels = randint(0, 3, {16});
  for (int call = 0; call < 8; ++call) step(text, labels);
  int64_t replays = 0;
  int64_t in_replays = 0;
  int64_t in_recording = 0;
  for (int call = 0; call < 20; ++call) {
    const int64_t replayed = step.stats().replays;
    const int64_t before = mallocs;
    step(text, labels);
    const int64_t count = mallocs - before;
    const bool is_replay = step.stats().replays > replayed;
    replays += is_replay ? 1 : 0;
    (is_replay ? in_replays : in_recording) += count;
  }
  fmt::print("{} replays called malloc {} times; a recording, {}\n", replays, in_replays,
             in_recording);
}
