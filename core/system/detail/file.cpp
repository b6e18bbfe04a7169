#include <spool/core/system/detail/file.h>

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <system_error>

namespace spool::detail {

Descriptor Descriptor::for_reading(const std::string& path) {
  return Descriptor(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
}

Descriptor::~Descriptor() {
  if (number_ >= 0) ::close(number_);
}

int Descriptor::duplicate() const { return ::fcntl(number_, F_DUPFD_CLOEXEC, 0); }

std::pair<Descriptor::Kind, int64_t> Descriptor::status() const {
  struct stat found{};
  if (number_ < 0 || ::fstat(number_, &found) != 0) return {Kind::unknown, 0};
  if (S_ISREG(found.st_mode)) return {Kind::regular, found.st_size};
  return {S_ISDIR(found.st_mode) ? Kind::directory : Kind::other, 0};
}

int64_t Descriptor::read(std::span<std::byte> bytes) const {
  return uninterrupted([&] { return ::read(number_, bytes.data(), bytes.size()); });
}

int64_t Descriptor::read_at(int64_t offset, std::span<std::byte> bytes) const {
  return uninterrupted([&] { return ::pread(number_, bytes.data(), bytes.size(), offset); });
}

int64_t Descriptor::skip(int64_t bytes) const { return ::lseek(number_, bytes, SEEK_CUR); }

std::string system_cause() { return std::generic_category().message(errno); }

}  // namespace spool::detail
