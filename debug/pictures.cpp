#include <spool/debug/pictures.h>

#include <cerrno>
#include <fstream>
#include <system_error>

namespace spool {
namespace {

void write_picture(std::string_view op, const std::string& path, const std::string& text) {
  std::ofstream file(path, std::ios::binary);
  file << text;
  file.close();
  if (!file)
    throw FileError("{}: cannot write {:?}: {}", op, path, std::generic_category().message(errno));
}

}  // namespace

void save_dot(const std::string& path, const Tensor& y) {
  write_picture("save_dot", path, to_dot(y));
}

void save_html(const std::string& path, const Tensor& y, const BackwardOptions& options) {
  write_picture("save_html", path, to_html(y, options));
}

}  // namespace spool
