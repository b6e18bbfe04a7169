#include <spool/core/graph/backup.h>
#include <spool/core/kernels/launch.h>

namespace spool::detail::graph {

void Backup::keep(const kernels::Instruction& instruction, const Array* indices,
                  const Array& output) {
  Storage& storage = output.storage();
  if (is_own(storage) || storage.borrowed()) return;
  size_t& bytes = kept_bytes_.find_or_add(&storage, 0);
  if (bytes == SIZE_MAX) return;

  const auto* scatter = std::get_if<kernels::Scatter>(&instruction);
  const size_t more = (scatter ? indices : &output)->numel() * size_of(output.dtype());
  if (bytes + more >= storage.bytes()) {  // all of it then, and never again
    const Array all = Array::on_storage(storage, {storage.bytes() / size_of(output.dtype())},
                                        output.dtype(), output.device());
    parts_.push_back({all, kernels::clone(all), {}, 0});
    bytes = SIZE_MAX;
  } else if (scatter) {
    parts_.push_back({output, kernels::gather(output, scatter->axis, *indices),
                      kernels::clone_with_gaps(*indices), scatter->axis});
    bytes += more;
  } else {
    parts_.push_back({output, kernels::clone(output), {}, 0});
    bytes += more;
  }
}

void Backup::restore() {
  for (; !parts_.empty(); parts_.pop_back()) {
    const auto& [window, old, indices, axis] = parts_.back();
    indices ? kernels::scatter(window, axis, *indices, old) : kernels::copy(window, old);
  }
}

void Backup::clear() {
  parts_.clear();
  kept_bytes_.clear();
}

}  // namespace spool::detail::graph
