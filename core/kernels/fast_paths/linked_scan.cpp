#include <spool/core/kernels/launch.h>

namespace spool::detail::kernels {

// Each round doubles the stretch that an element has taken in, and the reach of the links.
void decompose(const LinkedScan& instruction, Operands inputs, Operands outputs) {
  const auto [axis, from_end] = instruction;
  const Array& out = *outputs[0];
  copy(out, *inputs[0]);
  Array links = *inputs[1];
  for (int64_t reach = 1; reach < out.size(axis); reach *= 2) {
    const int64_t count = out.size(axis) - reach;
    const Array takers = out.slice(axis, from_end ? 0 : reach, count);
    const Array givers = out.slice(axis, from_end ? reach : 0, count);
    // A product of many links may overflow, and must still leave a 0 as it is.
    const Formula times = is_floating(out.dtype()) ? Formula::weigh : Formula::multiply;
    copy(takers, map(Formula::add, takers, map(times, links, givers)));
    if (count <= reach) break;
    links = map(Formula::multiply, links.slice(axis, 0, count - reach),
                links.slice(axis, reach, count - reach));
  }
}

Array linked_scan(const Array& terms, const Array& links, int axis, bool from_end) {
  const Array dense_terms = contiguous(terms);
  const Array dense_links = contiguous(links);
  Array out(terms.shape(), terms.dtype(), terms.device());
  launch(LinkedScan{axis, from_end}, {&dense_terms, &dense_links}, {&out});
  return out;
}

}  // namespace spool::detail::kernels
