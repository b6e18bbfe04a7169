#include <spool/core/detail/interception.h>
#include <spool/core/system/detail/atomic_file.h>
#include <spool/transforms/detail/c/header.h>
#include <spool/transforms/save_c.h>

namespace spool {

void save_c(const std::filesystem::path& header,
            const std::function<std::vector<Tensor>(Inputs)>& f, const Inputs& examples,
            const COptions& options) {
  if (!f) throw ValueError("save_c: the function is empty");
  if (detail::interceptor())
    throw ValueError("save_c: it cannot be called inside compile, vmap or another saving");
  for (size_t i = 0; i < examples.size(); ++i) {
    if (!examples[i].defined()) throw ValueError("save_c: example {} is undefined", i);
  }
  const std::string text =
      detail::c::print_header(detail::c::make_plan(detail::c::take_snapshots(f, examples)),
                              options.name.empty() ? header.stem().string() : options.name);
  detail::AtomicFile file("save_c", header.string());
  file.write(text);
  file.commit();
}

void save_c(const std::filesystem::path& header, const Function& f, const Inputs& examples,
            const COptions& options) {
  if (!f) throw ValueError("save_c: the function is empty");
  save_c(header, [&](Inputs x) { return std::vector{f(std::move(x))}; }, examples, options);
}

}  // namespace spool
