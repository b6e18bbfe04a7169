#include <spool/mpi.h>

int main() {
  const spool::mpi::Group group({.quiet = true});
  fmt::print("{} ranks\n", group.all_reduce(spool::ones({})).item<int>());
}
