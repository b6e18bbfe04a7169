#include <zlib.h>

#include "support/tensor_files.h"

namespace {

std::string gzipped_idx(const std::string& bytes) {
  const TemporaryFolder folder;
  gzFile file = gzopen(folder.path("a.gz").c_str(), "wb");
  gzfwrite(bytes.data(), 1, bytes.size(), file);
  gzclose(file);
  return read_file(folder.path("a.gz"));
}

void check_idx_loads(const std::string& bytes, const Tensor& expected) {
  const TemporaryFolder folder;
  CHECK(same(load_idx(folder.write("plain", bytes)), expected));
  CHECK(same(load_idx(folder.write("packed", gzipped_idx(bytes))), expected));
}

template <class Held, class Stored = Held>
void check_idx_type(char type, const std::vector<Stored>& values) {
  check_idx_loads(idx_bytes(type, {1, 3}, raw_bytes(values, std::endian::big)),
                  from_vector(std::vector<Held>(values.begin(), values.end()), {1, 3}));
}

bool refuses_idx(const std::string& bytes, const std::string& cause) {
  return refuses_file(load_idx, bytes, {cause}) &&
         refuses_file(load_idx, gzipped_idx(bytes), {cause});
}

}  // namespace

TEST_CASE("load_idx reads every element type, plain or gzipped") {
  check_idx_type<uint8_t>(0x08, {0, 128, 255});
  check_idx_type<int32_t, int8_t>(0x09, {-128, -1, 127});
  check_idx_type<int32_t, int16_t>(0x0B, {-32768, -2, 258});
  check_idx_type<int32_t>(0x0C, {INT32_MIN, -2, 0x01020304});
  check_idx_type<float>(0x0D, {0.1F, -2, 1e30F});
  check_idx_type<double>(0x0E, {0.1, -2, 1e300});
}

TEST_CASE("load_idx reads a scalar, an empty tensor, and data that packs very well") {
  check_idx_loads(idx_bytes(0x08, {}, "\7"), full({}, 7, DType::u8));
  check_idx_loads(idx_bytes(0x0D, {0, 4000000000}), zeros({0, 4000000000}));
  check_idx_loads(idx_bytes(0x08, {2, 50000}, std::string(50000, '\1') + std::string(50000, '\2')),
                  cast(expand(tensor({{1}, {2}}), {2, 50000}), DType::u8));
}

TEST_CASE("an IDX file that is cut anywhere is refused") {
  const std::string plain = idx_bytes(0x08, {2, 3}, "abcdef");
  for (const std::string& whole : {plain, gzipped_idx(plain)}) {
    for (size_t length = 0; length < whole.size(); ++length)
      CHECK(refuses_file(load_idx, whole.substr(0, length)));
  }
  CHECK(refuses_idx(plain.substr(0, 9), "ends inside its header"));
  CHECK(refuses_file(load_idx, gzipped_idx(plain).substr(0, 20), {"gzip stream is cut short"}));
}

TEST_CASE("a corrupt IDX file is refused by its cause") {
  CHECK(refuses_idx("label,pixel\n", "no IDX file"));
  CHECK(refuses_idx(idx_bytes(0x0A, {1}, "a"), "0x0a is not one of"));
  CHECK(refuses_idx(idx_bytes(0x08, {1}, "ab"), "more data"));
  CHECK(refuses_idx(idx_bytes(0x08, std::vector<uint32_t>(33, 1), "a"), "the rank is 33"));

  std::string packed = gzipped_idx(idx_bytes(0x08, {3}, "abc"));
  packed[packed.size() - 6] ^= 1;  // in the checksum
  CHECK(refuses_file(load_idx, packed, {"gzip stream is corrupt"}));
}

TEST_CASE("an IDX header that claims too much is refused before any allocation") {
  const std::string noise = raw_bytes(randint(0, 256, {2000}).to_vector<uint8_t>());
  for (const std::vector<uint32_t>& sizes :
       {std::vector<uint32_t>{1000000}, {60000, 28, 28}, {~0U, ~0U, ~0U}, {0, ~0U, ~0U}})
    CHECK(refuses_idx(idx_bytes(0x08, sizes, noise), "more than the file can hold"));
}
