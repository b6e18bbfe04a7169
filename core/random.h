#pragma once

#include <spool/core/base/pinned.h>

#include <array>
#include <atomic>
#include <cstdint>

namespace spool {

/// All that a Generator knows. Its i-th block of random bits is a function of the seed and i.
struct RandomState {
  uint64_t seed = 0;
  uint64_t counter = 0;  ///< the blocks drawn so far
  bool operator==(const RandomState&) const = default;
};

/// A counter-based stream of random numbers (Philox 4x32-10). A tensor's elements are drawn
/// independently of each other, so they are the same on any number of threads.
class Generator {
 public:
  constexpr explicit Generator(uint64_t seed) : seed_(seed) {}
  explicit Generator(RandomState state) : seed_(state.seed), counter_(state.counter) {}
  Generator(const Generator& other) : Generator(other.state()) {}
  Generator& operator=(const Generator& other);

  RandomState state() const { return {seed_, counter_}; }
  void set_state(RandomState state);

  /// Takes the next `blocks` blocks out of the stream, and returns where they start.
  RandomState advance(uint64_t blocks) { return {seed_, counter_.fetch_add(blocks)}; }

 private:
  std::atomic<uint64_t> seed_;
  std::atomic<uint64_t> counter_ = 0;
};

/// While this lives, the calling thread draws from the given generator instead of the global one.
class UseGenerator : detail::Pinned {
 public:
  [[nodiscard]] explicit UseGenerator(Generator& generator);
  ~UseGenerator();

 private:
  Generator* previous_;
};

/// The generator that the calling thread draws from.
Generator& current_generator();

/// Restarts the current generator. The global one starts as if seeded with 0.
void manual_seed(uint64_t seed);

namespace detail {

inline constexpr std::array<uint32_t, 2> philox_factors = {0xD2511F53, 0xCD9E8D57};
inline constexpr std::array<uint32_t, 2> philox_steps = {0x9E3779B9, 0xBB67AE85};

/// The 128 random bits that lie `offset` blocks after `state`.
inline std::array<uint32_t, 4> random_block(RandomState state, uint64_t offset = 0) {
  const auto low = [](uint64_t value) { return static_cast<uint32_t>(value); };
  const auto high = [](uint64_t value) { return static_cast<uint32_t>(value >> 32); };
  const uint64_t counter = state.counter + offset;
  std::array<uint32_t, 4> words = {low(counter), high(counter), 0, 0};
  std::array<uint32_t, 2> key = {low(state.seed), high(state.seed)};
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{philox_factors[0]} * words[0];
    const uint64_t second = uint64_t{philox_factors[1]} * words[2];
    words = {high(second) ^ words[1] ^ key[0], low(second), high(first) ^ words[3] ^ key[1],
             low(first)};
    key = {key[0] + philox_steps[0], key[1] + philox_steps[1]};
  }
  return words;
}

/// 64 bits of the block at `state`, to seed another stream with.
inline uint64_t seed_at(RandomState state) {
  const auto words = random_block(state);
  return uint64_t{words[0]} << 32 | words[1];
}

/// The same for the current generator's next block.
uint64_t draw_seed();

}  // namespace detail
}  // namespace spool
