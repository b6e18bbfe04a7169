#include <chrono>
#include <cstring>

#include "support/testing.h"

namespace {

using namespace std::string_literals;

// By a table, where the writer goes bit by bit.
uint32_t table_crc32c(const std::string& bytes) {
  std::array<uint32_t, 256> table{};
  for (uint32_t i = 0; i < 256; ++i) {
    table[i] = i;
    for (int bit = 0; bit < 8; ++bit) table[i] = table[i] / 2 ^ (table[i] % 2 ? 0x82F63B78 : 0);
  }
  uint32_t crc = 0xFFFFFFFF;
  for (const unsigned char byte : bytes) crc = table[(crc ^ byte) % 256] ^ (crc >> 8);
  return ~crc;
}

template <class T>
T event_number(const std::string& bytes) {
  REQUIRE(bytes.size() >= sizeof(T));
  T value;
  std::memcpy(&value, bytes.data(), sizeof(T));
  return value;
}

// Checks the framing and the times, and gives what follows the time in each event.
std::vector<std::string> events_in(const std::string& path) {
  std::string rest = read_file(path);
  const auto take = [&](size_t count) {
    std::string bytes = rest.substr(0, count);
    const uint32_t crc = table_crc32c(bytes);
    CHECK(event_number<uint32_t>(rest.substr(count)) == (crc >> 15 | crc << 17) + 0xA282EAD8);
    rest.erase(0, count + 4);
    return bytes;
  };
  std::vector<std::string> events;
  while (!rest.empty()) {
    const std::string event = take(event_number<uint64_t>(take(8)));
    const std::chrono::duration<double> now = std::chrono::system_clock::now().time_since_epoch();
    CHECK(event[0] == '\x09');
    CHECK(std::abs(event_number<double>(event.substr(1)) - now.count()) < 86400);
    events.push_back(event.substr(9));
  }
  return events;
}

}  // namespace

TEST_CASE("an event file has TensorBoard's bytes, each point as soon as it is added") {
  REQUIRE(table_crc32c("123456789") == 0xE3069283);  // the standard's check value
  const TemporaryFolder folder;
  EventWriter curves(folder.path("runs/first"));
  curves.scalar("loss", 1.5, 300);
  const std::string tag(200, 'x');
  curves.scalar(tag, -INFINITY, int64_t{1} << 35);
  CHECK(contains(curves.path(), "runs/first/events.out.tfevents."));
  CHECK(events_in(curves.path()) ==
        std::vector{"\x10\x00\x1a\x0d"s + "brain.Event:2", "\x10\x00\x3a\x02\x08\x01"s,
                    "\x10\xac\x02\x2a\x0d\x0a\x0b\x0a\x04loss\x15\x00\x00\xc0\x3f"s,
                    "\x10\x80\x80\x80\x80\x80\x01\x2a\xd3\x01\x0a\xd0\x01\x0a\xc8\x01"s + tag +
                        "\x15\x00\x00\x80\xff"s});
}

TEST_CASE("a resumed run's event file sorts last, and announces the step that it starts at") {
  const TemporaryFolder folder;
  const std::string first = EventWriter(folder.path("run")).path();
  const std::string before = read_file(first);
  const EventWriter resumed(folder.path("run"), 8);
  CHECK(first < resumed.path());
  CHECK(read_file(first) == before);
  CHECK(events_in(resumed.path()).back() == "\x10\x08\x3a\x02\x08\x01");
}

TEST_CASE("a folder for events that cannot be made is refused by name") {
  const TemporaryFolder folder;
  const std::string file = folder.write("file", "kept");
  for (const std::string& path : {file, file + "/below", ""s})
    CHECK(refuses<FileError>([&] { const EventWriter curves(path); }, {"EventWriter", path}));
  CHECK(read_file(file) == "kept");
}

TEST_CASE("a fresh run in a used folder gets one of its own, and goes on in that") {
  const TemporaryFolder folder;
  const auto place = [&](int64_t first_step, const std::string& name) {
    const EventWriter curves(folder.path("log"), first_step, name);
    return std::filesystem::path(curves.path()).parent_path().filename().string();
  };
  CHECK(place(1, "") == "log");
  CHECK(place(1, "a") == "run-2");
  CHECK(place(1, "b") == "run-3");
  CHECK(place(7, "a") == "run-2");
  CHECK(place(7, "from before runs had names") == "log");
}
