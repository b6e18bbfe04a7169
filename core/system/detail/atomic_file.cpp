#include <spool/core/base/error.h>
#include <spool/core/system/detail/atomic_file.h>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>
#if SPOOL_LINUX
#include <linux/magic.h>
#include <sys/vfs.h>
#include <sys/xattr.h>
#endif

#include <climits>
#include <cstdio>
#include <cstring>
#include <tuple>

namespace spool::detail {
namespace {

#if SPOOL_LINUX
bool stands_for_open_file(const std::filesystem::path& path) {
  std::error_code unknown;
  struct statfs system{};
  return std::filesystem::is_symlink(path, unknown) &&
         ::statfs(path.parent_path().c_str(), &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
}

// Returns false where the access control list is lost.
bool copy_attributes(const std::filesystem::path& from, const Descriptor& to) {
  const std::string acl = "system.posix_acl_access";
  ::fremovexattr(to.get(), acl.c_str());  // what the folder gives to a new file
  std::string names(XATTR_LIST_MAX, '\0');
  std::string value(XATTR_SIZE_MAX, '\0');
  const ssize_t length = ::listxattr(from.c_str(), names.data(), names.size());
  for (const char* name = names.data(); name < names.data() + length;
       name += std::strlen(name) + 1) {
    const ssize_t size = ::getxattr(from.c_str(), name, value.data(), value.size());
    const bool copied = size >= 0 && ::fsetxattr(to.get(), name, value.data(), size, 0) == 0;
    if (!copied && name == acl) return false;
  }
  return true;
}
#else
bool stands_for_open_file(const std::filesystem::path& path) {
  std::error_code unknown;
  return std::filesystem::equivalent(path.parent_path(), "/dev/fd", unknown);
}

// POSIX has none.
bool copy_attributes(const std::filesystem::path& /*from*/, const Descriptor& /*to*/) {
  return true;
}
#endif

}  // namespace

AtomicFile::AtomicFile(std::string_view op, std::string path) : op_(op), path_(std::move(path)) {
  struct stat old{};
  const bool replaces = ::stat(path_.c_str(), &old) == 0;
  check(replaces || (errno == ENOENT && !path_.empty()));
  if (replaces) {
    // A rename would go through where a plain write could not, or replace a device.
    if (S_ISDIR(old.st_mode)) refuse("this is a directory");
    if (!S_ISREG(old.st_mode)) refuse("this is not a regular file");
    check(::faccessat(AT_FDCWD, path_.c_str(), W_OK, AT_EACCESS) == 0);
  }

  find_target();
  if (temporary_.empty()) {
    file_ = Descriptor(::open(path_.c_str(), O_WRONLY | O_TRUNC | O_CLOEXEC));
    check(static_cast<bool>(file_));
    return;
  }
  create_temporary(replaces ? 0600 : 0666);
  try {
    if (replaces) copy_access(old);
  } catch (const FileError&) {
    ::unlink(temporary_.c_str());
    throw;
  }
}

// Only root may give a file away, and some file systems keep none of this. But nobody may gain
// access.
void AtomicFile::copy_access(const struct stat& old) const {
  const bool keeps_group = ::fchown(file_.get(), static_cast<uid_t>(-1), old.st_gid) == 0;
  if (!copy_attributes(target_, file_))
    refuse("its access control list cannot be kept: " + system_cause());
  const mode_t others_as_group = (old.st_mode & 07) << 3;
  std::ignore = ::fchmod(file_.get(), old.st_mode & (keeps_group ? 0777 : 0707 | others_as_group));
  std::ignore = ::fchown(file_.get(), old.st_uid, static_cast<gid_t>(-1));
}

AtomicFile::~AtomicFile() {
  if (file_ && !temporary_.empty()) ::unlink(temporary_.c_str());
}

void AtomicFile::refuse(std::string_view cause) const {
  throw FileError("{}: cannot write {:?}: {}", op_, path_, cause);
}

void AtomicFile::check(bool succeeded) const {
  if (!succeeded) refuse(system_cause());
}

// Follows links, also to a file that is not there yet. stat() has refused a loop. The one behind
// /dev/fd/N stands for an open file and not for a name, so that gets no temporary.
void AtomicFile::find_target() {
  std::error_code error;
  target_ = std::filesystem::absolute(path_, error);
  if (error) refuse(error.message());
  while (true) {
    if (stands_for_open_file(target_)) return;
    const std::filesystem::path link = std::filesystem::read_symlink(target_, error);
    if (error) break;
    target_ = target_.parent_path() / link;
  }
  // The target's own name may be as long as a name can be.
  const std::string name = target_.filename().string().substr(0, 200);
  temporary_ = target_.parent_path() / ("." + name + ".spool-tmp");
}

void AtomicFile::create_temporary(mode_t mode) {
  constexpr int flags = O_WRONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  while (!file_) {
    if (Descriptor own{::open(temporary_.c_str(), flags | O_CREAT | O_EXCL, mode)}) {
      if (lock_temporary(own)) file_ = std::move(own);
      continue;
    }
    check(errno == EEXIST);
    // A live writer renames or removes its file before it lets go of the lock.
    const Descriptor other(::open(temporary_.c_str(), flags));
    const bool stuck =
        other ? lock_temporary(other) && ::unlink(temporary_.c_str()) != 0 : errno != ENOENT;
    if (stuck) refuse(fmt::format("{:?} is in the way: {}", temporary_.string(), system_cause()));
  }
}

// Waits for the lock, and tells whether the file still has the temporary name.
bool AtomicFile::lock_temporary(const Descriptor& file) const {
  // On a file system without locks this fails, and a lone writer needs none.
  uninterrupted([&] { return ::flock(file.get(), LOCK_EX); });
  struct stat held{};
  struct stat named{};
  check(::fstat(file.get(), &held) == 0);
  return ::lstat(temporary_.c_str(), &named) == 0 && named.st_ino == held.st_ino;
}

void AtomicFile::write(std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    const ssize_t count =
        uninterrupted([&] { return ::write(file_.get(), bytes.data(), bytes.size()); });
    check(count >= 0);
    bytes = bytes.subspan(count);
  }
}

void AtomicFile::seek(int64_t offset) { check(::lseek(file_.get(), offset, SEEK_SET) >= 0); }

void AtomicFile::commit() {
  const auto sync = [](const Descriptor& file) {
    return uninterrupted([&] { return ::fsync(file.get()); }) == 0;
  };
  check(sync(file_));
  if (temporary_.empty()) return;
  const bool renamed = std::rename(temporary_.c_str(), target_.c_str()) == 0;
  if (!renamed && (errno == EBUSY || errno == EXDEV)) {
    refuse(
        "the file is mounted on its own, as in a container, so it cannot be replaced in one step. "
        "It is as it was. Mount its folder instead, or save to another file");
  }
  check(renamed);
  file_ = Descriptor();

  // The new name is part of the folder. Not every folder can be opened, or synced.
  const Descriptor folder(::open(target_.parent_path().c_str(), O_RDONLY | O_CLOEXEC));
  check(!folder || sync(folder) || errno == EINVAL);
}

}  // namespace spool::detail
