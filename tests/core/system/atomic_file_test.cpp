#include <spool/core/system/detail/atomic_file.h>

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include <atomic>
#include <csignal>
#include <thread>

#include "support/testing.h"

namespace {

auto count_files_in(const TemporaryFolder& folder) {
  return std::ranges::distance(std::filesystem::directory_iterator(folder.path("")));
}

void replace_atomically(const std::string& path, const std::string& text) {
  detail::AtomicFile file("save", path);
  file.write(text);
  file.commit();
}

// While it lives, a write past 4 KiB fails, as on a full disk.
class FileSizeLimit {
 public:
  FileSizeLimit() {
    getrlimit(RLIMIT_FSIZE, &usual_);
    const rlimit limit = {4096, usual_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  ~FileSizeLimit() {
    setrlimit(RLIMIT_FSIZE, &usual_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  rlimit usual_{};
  void (*handler_)(int) = std::signal(SIGXFSZ, SIG_IGN);
};

}  // namespace

TEST_CASE("a save that runs out of room leaves the old file, and nothing else") {
  const TemporaryFolder folder;
  const std::string path = folder.write("a", "old");
  const Tensor x = ones({5000});
  const auto fails = [&](const std::function<void()>& save) {
    const FileSizeLimit limit;
    return refuses<FileError>(save, {"cannot write", path, "File too large"});
  };
  CHECK(fails([&] { save_npy(path, x); }));
  CHECK(fails([&] { save_safetensors(path, {{"x", x}}); }));
  CHECK(read_file(path) == "old");
  CHECK(count_files_in(folder) == 1);
}

TEST_CASE("killed saves leave the old file, and one temporary that the next save clears") {
  const TemporaryFolder folder;
  const std::string path = folder.write("a", "old");
  for (int round = 0; round < 3; ++round) {
    const pid_t child = fork();
    REQUIRE(child >= 0);
    if (child == 0) {
      detail::AtomicFile file("save", path);
      file.write("the first half of something longer");
      std::raise(SIGKILL);
    }
    waitpid(child, nullptr, 0);
    CHECK(read_file(path) == "old");
    CHECK(count_files_in(folder) == 2);
  }
  replace_atomically(path, "new");
  CHECK(read_file(path) == "new");
  CHECK(count_files_in(folder) == 1);
}

TEST_CASE("saves to one file take turns, and a load always sees a whole one") {
  const TemporaryFolder folder;
  const std::string path = folder.path("a.npy");
  std::atomic<int> whole = 0;
  {
    std::vector<std::jthread> writers;
    for (const int value : {1, 2, 3}) {
      writers.emplace_back([&, value] {
        for (int round = 0; round < 10; ++round) {
          save_npy(path, full({1000 * value}, value));
          const Tensor x = load_npy(path);
          if (x.to_vector<int64_t>() == std::vector(x.numel(), x.numel() / 1000)) ++whole;
        }
      });
    }
  }
  CHECK(whole == 30);
  CHECK(count_files_in(folder) == 1);
}

TEST_CASE("a save goes through links, and keeps the permissions") {
  namespace fs = std::filesystem;
  const TemporaryFolder folder;
  const std::string real = folder.path("runs/real");
  fs::create_directory(folder.path("runs"));
  fs::create_symlink("real", folder.path("runs/best"));
  fs::create_symlink("runs/best", folder.path("latest"));

  replace_atomically(folder.path("latest"), "first");
  CHECK(read_file(real) == "first");
  CHECK(fs::status(real).permissions() == fs::status(folder.write("plain", "")).permissions());

  fs::permissions(real, fs::perms{0640});
  replace_atomically(folder.path("latest"), "second");
  CHECK(read_file(real) == "second");
  CHECK(fs::status(real).permissions() == fs::perms{0640});
  CHECK(fs::is_symlink(folder.path("latest")));
  CHECK(fs::is_symlink(folder.path("runs/best")));

  replace_atomically(folder.path(std::string(255, 'n')), "long");
  CHECK(read_file(folder.path(std::string(255, 'n'))) == "long");
}

TEST_CASE("a save refuses a path where no regular file can be") {
  const TemporaryFolder folder;
  const auto refused = [](const std::string& path, const std::string& cause) {
    return refuses<FileError>([&] { replace_atomically(path, "text"); }, {path, cause});
  };
  REQUIRE(mkfifo(folder.path("pipe").c_str(), 0600) == 0);
  std::filesystem::create_symlink("loop", folder.path("loop"));
  CHECK(refused("", "No such file"));
  CHECK(refused(folder.path("missing/a"), "No such file"));
  CHECK(refused(folder.path(""), "is a directory"));
  CHECK(refused(folder.path("pipe"), "not a regular file"));
  CHECK(refused(folder.path("loop"), "symbolic links"));
  CHECK(refuses<FileError>([&] { load_npy(folder.path("pipe")); }, {"not a regular file"}));
  CHECK(count_files_in(folder) == 2);
}

TEST_CASE("a save to a descriptor reaches its file, with a name or without") {
  const TemporaryFolder folder;
  const std::string path = folder.write("a", "older");
  const detail::Descriptor file(::open(path.c_str(), O_RDWR));
  const std::string descriptor = fmt::format("/dev/fd/{}", file.get());
  replace_atomically(descriptor, "new");
  CHECK(read_file(descriptor) == "new");
  std::filesystem::remove(path);
  replace_atomically(descriptor, "newer");
  CHECK(read_file(descriptor) == "newer");
  CHECK(count_files_in(folder) == 0);
}
