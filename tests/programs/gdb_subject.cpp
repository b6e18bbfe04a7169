// A program for gdb to stop in and print from.
#include <spool/spool.h>

#include <csignal>

int main() {
  const spool::Tensor leaf = spool::reshape(spool::arange(12.0), {3, 4}).set_requires_grad();
  const spool::Tensor result = spool::transpose(leaf, 0, 1);
  const spool::Tensor labels = spool::arange(3);
  const spool::Tensor nothing;
  return std::raise(SIGTRAP);
}
