#include <spool/debug/detail/text_file.h>
#include <spool/debug/pictures.h>

namespace spool {

void save_dot(const std::string& path, const Tensor& y) {
  detail::write_text("save_dot", path, to_dot(y));
}

void save_html(const std::string& path, const Tensor& y, const BackwardOptions& options) {
  detail::write_text("save_html", path, to_html(y, options));
}

}  // namespace spool
