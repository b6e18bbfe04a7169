#include <spool/core/random.h>

#include <utility>

namespace spool {
namespace {

constinit Generator global_generator(0);
constinit thread_local Generator* active_generator = &global_generator;

}  // namespace

Generator& Generator::operator=(const Generator& other) {
  if (this != &other) set_state(other.state());
  return *this;
}

void Generator::set_state(RandomState state) {
  seed_ = state.seed;
  counter_ = state.counter;
}

UseGenerator::UseGenerator(Generator& generator)
    : previous_(std::exchange(active_generator, &generator)) {}

UseGenerator::~UseGenerator() { active_generator = previous_; }

Generator& current_generator() { return *active_generator; }

void manual_seed(uint64_t seed) { current_generator().set_state({.seed = seed}); }

uint64_t detail::draw_seed() { return seed_at(current_generator().advance(1)); }

}  // namespace spool
