// An event file is a row of TFRecords, each with one `Event` message in protobuf's wire format.
#include <spool/core/base/error.h>
#include <spool/io/events.h>

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <cerrno>
#include <chrono>
#include <filesystem>
#include <fstream>

namespace spool {
namespace {

namespace wire {

enum Type : uint8_t { varint_type = 0, fixed64_type = 1, bytes_type = 2, fixed32_type = 5 };

std::string little_endian(uint64_t value, int width) {
  std::string bytes;
  for (int i = 0; i < width; ++i) bytes += static_cast<char>(value >> (8 * i));
  return bytes;
}

std::string varint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes + static_cast<char>(value);
}

std::string key(int number, Type type) { return varint(number << 3 | type); }

std::string field(int number, int64_t value) { return key(number, varint_type) + varint(value); }

std::string field(int number, float value) {
  return key(number, fixed32_type) + little_endian(std::bit_cast<uint32_t>(value), 4);
}

std::string field(int number, double value) {
  return key(number, fixed64_type) + little_endian(std::bit_cast<uint64_t>(value), 8);
}

std::string field(int number, std::string_view bytes) {
  return (key(number, bytes_type) + varint(bytes.size())).append(bytes);
}

// The bytes and their masked CRC-32C, whose polynomial is not zlib's.
std::string with_checksum(const std::string& bytes) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82F63B78);
  }
  return bytes + little_endian(std::rotr(~crc, 15) + 0xA282EAD8, 4);
}

// The field numbers of TensorBoard's event.proto and summary.proto.
constexpr int event_wall_time = 1, event_step = 2, event_file_version = 3, event_summary = 5,
              event_session_log = 7;
constexpr int summary_value = 1, value_tag = 1, value_simple_value = 2, session_status = 1;
constexpr int64_t status_start = 1;

}  // namespace wire

double seconds_since_1970() {
  return std::chrono::duration<double>(std::chrono::system_clock::now().time_since_epoch()).count();
}

[[noreturn]] void refuse_event_file(const std::string& path, std::error_code cause) {
  throw FileError("EventWriter: cannot write {:?}: {}", path, cause.message());
}

constexpr const char* run_name_file = "spool-run.txt";

bool has_curves(const std::filesystem::path& folder) {
  std::error_code absent;
  return std::ranges::any_of(std::filesystem::directory_iterator(folder, absent), [](auto& entry) {
    return entry.path().filename().string().find("tfevents") != std::string::npos;
  });
}

// Where no run has the name, it may be one that had none yet.
std::filesystem::path folder_of_run(const std::filesystem::path& top, bool resumes,
                                    const std::string& name) {
  std::filesystem::path folder = top, named, nameless;
  for (int number = 2; has_curves(folder); folder = top / fmt::format("run-{}", number++)) {
    std::string own;
    std::getline(std::ifstream(folder / run_name_file), own, '\0');
    if (own == name) named = folder;
    if (own.empty()) nameless = folder;
  }
  return !resumes || (named.empty() && nameless.empty()) ? folder
         : named.empty()                                 ? nameless
                                                         : named;
}

}  // namespace

EventWriter::EventWriter(const std::string& folder, int64_t first_step, const std::string& name) {
  const std::filesystem::path own = folder_of_run(folder, first_step > 1, name);
  std::error_code error;
  std::filesystem::create_directories(own, error);
  if (error) refuse_event_file(own, error);
  if (!name.empty()) std::ofstream(own / run_name_file) << name;
  // TensorBoard reads a folder's files in the order of their names.
  path_ = own / fmt::format("events.out.tfevents.{:.6f}.spool", seconds_since_1970());
  std::FILE* const opened = std::fopen(path_.c_str(), "wbx");
  if (opened == nullptr) refuse_event_file(path_, {errno, std::generic_category()});
  file_.reset(opened, [](std::FILE* file) { std::fclose(file); });

  using namespace wire;
  write_event(0, field(event_file_version, "brain.Event:2"));
  // Also in a run's first file: TensorBoard takes only a second start for a restart.
  write_event(first_step, field(event_session_log, field(session_status, status_start)));
}

void EventWriter::scalar(std::string_view tag, double value, int64_t step) {
  using namespace wire;
  const std::string point =
      field(value_tag, tag) + field(value_simple_value, static_cast<float>(value));
  write_event(step, field(event_summary, field(summary_value, point)));
}

void EventWriter::write_event(int64_t step, const std::string& content) {
  if (path_.empty())
    throw FileError("EventWriter: it was moved from, and its file went with the move");
  if (!file_) throw FileError("EventWriter: {:?} was closed by an earlier failure", path_);
  using namespace wire;
  const std::string event =
      field(event_wall_time, seconds_since_1970()) + field(event_step, step) + content;
  const std::string record = with_checksum(little_endian(event.size(), 8)) + with_checksum(event);
  if (std::fwrite(record.data(), record.size(), 1, file_.get()) == 1 &&
      std::fflush(file_.get()) == 0)
    return;
  const std::error_code cause(errno, std::generic_category());
  file_.reset();  // no reader would get past half a record
  refuse_event_file(path_, cause);
}

}  // namespace spool
