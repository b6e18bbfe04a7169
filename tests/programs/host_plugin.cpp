#include <spool/spool.h>

#include <random>

// More than the room that a process has for the static thread-local data of its plug-ins.
thread_local std::mt19937 plugin_generator;

extern "C" float slope() {
  plugin_generator();
  matmul(spool::ones({600, 600}), spool::ones({600, 600}));
  const spool::Tensor x = spool::full({}, 3).set_requires_grad();
  return spool::grad(x * x, {x})[0].item<float>();
}
