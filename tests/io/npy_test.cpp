#include "support/tensor_files.h"

namespace {

Tensor load_npy_bytes(const std::string& bytes) {
  const TemporaryFolder folder;
  return load_npy(folder.write("a.npy", bytes));
}

template <class Held, class Stored>
void check_npy_type(const std::string& code, const std::vector<Stored>& stored,
                    const std::vector<Held>& expected) {
  for (const char order : {'<', '>', '=', '|'}) {
    INFO(order << code);
    const std::string data =
        raw_bytes(stored, order == '>' ? std::endian::big : std::endian::little);
    const Tensor loaded = load_npy_bytes(npy_bytes(npy_dictionary(order + code, "2,"), data));
    CHECK(loaded.dtype() == dtype_of<Held>);
    CHECK(loaded.to_vector<Held>() == expected);
  }
}

}  // namespace

TEST_CASE("npy keeps every dtype, at any rank and in any layout") {
  const TemporaryFolder folder;
  const std::string path = folder.path("a.npy");
  for (const DType dtype : every_dtype) {
    for (const Shape& shape : {Shape{}, Shape{2, 0}, Shape{3}, Shape{2, 3, 5},
                               Shape(std::vector<int64_t>(max_rank, 1))}) {
      const Tensor x = cast(randint(0, 9, shape), dtype);
      save_npy(path, relaid(x, Layout::column_major));
      CHECK(same(load_npy(path), x));
      CHECK((std::filesystem::file_size(path) - x.numel() * size_of(dtype)) % 64 == 0);
    }
  }
}

TEST_CASE("save_npy writes version 1, as NumPy does") {
  const TemporaryFolder folder;
  save_npy(folder.path("a.npy"), tensor({1, 2}));
  const std::string header = "{'descr': '<f4', 'fortran_order': False, 'shape': (2,), }";
  CHECK(read_file(folder.path("a.npy")) ==
        npy_bytes(fmt::format("{:117}\n", header), raw_bytes<float>({1, 2})));
}

TEST_CASE("save_npy refuses to lose a LoD") {
  const TemporaryFolder folder;
  const std::string path = folder.write("a.npy", "old");
  const Tensor x = with_lod(ones({3}), Lod::from_lengths({{1, 2}}));
  CHECK(refuses<LodError>([&] { save_npy(path, x); }, {path, "[[0, 1, 3]]", "with_lod(x, {})"}));
  CHECK(refuses<ValueError>([&] { save_npy(path, {}); }, {path, "undefined"}));
  CHECK(read_file(path) == "old");
  save_npy(path, with_lod(x, {}));
  CHECK(same(load_npy(path), ones({3})));
}

TEST_CASE("load_npy reads each type in either byte order") {
  check_npy_type<float, uint16_t>("f2", {0x3C01, 0xC000}, {1 + 0x1p-10, -2});
  check_npy_type<float, float>("f4", {0.1F, -2}, {0.1F, -2});
  check_npy_type<double, double>("f8", {0.1, -2}, {0.1, -2});
  check_npy_type<int32_t, int8_t>("i1", {-128, 127}, {-128, 127});
  check_npy_type<int32_t, int16_t>("i2", {-32768, 258}, {-32768, 258});
  check_npy_type<int32_t, int32_t>("i4", {INT32_MIN, 258}, {INT32_MIN, 258});
  check_npy_type<int64_t, int64_t>("i8", {INT64_MAX, -258}, {INT64_MAX, -258});
  check_npy_type<uint8_t, uint8_t>("u1", {255, 1}, {255, 1});
  check_npy_type<int32_t, uint16_t>("u2", {65535, 258}, {65535, 258});
  check_npy_type<int64_t, uint32_t>("u4", {UINT32_MAX, 258}, {UINT32_MAX, 258});
  CHECK(same(load_npy_bytes(npy_bytes(npy_dictionary("|b1", "2,"), raw_bytes<uint8_t>({0, 2}))),
             tensor({0, 1}) > 0));
}

TEST_CASE("load_npy reads Fortran order as a column-major tensor") {
  const std::vector<int16_t> stored = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11};
  const Tensor x = load_npy_bytes(
      npy_bytes(npy_dictionary(">i2", "2, 3, 2", true), raw_bytes(stored, std::endian::big)));
  CHECK(same(x, from_vector<int32_t>({0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11}, {2, 3, 2})));
  CHECK(x.strides() == std::vector<int64_t>{1, 2, 6});
}

TEST_CASE("load_npy reads each version, and headers as other writers spell them") {
  const Tensor expected = full({1, 2}, 7, DType::u8);
  const std::string usual = npy_dictionary("|u1", "1, 2");
  for (const char version : {1, 2, 3}) {
    const std::string padding(version == 1 ? 0 : 70000, ' ');
    CHECK(same(load_npy_bytes(npy_bytes(usual + padding, "\7\7", version)), expected));
  }
  for (const char* header : {R"({"shape":(1,2,),"fortran_order":False,"descr":"u1"})",
                             " { 'fortran_order' : False,\n'descr': '<u1', 'shape': ( 1L, 2L ) }"})
    CHECK(same(load_npy_bytes(npy_bytes(header, "\7\7")), expected));
}

TEST_CASE("load_npy refuses a dtype by name") {
  const std::map<std::string, std::string> names = {
      {"<u8", "uint64"}, {"<c32", "complex256"},    {"<f16", "float128"}, {"|O", "object"},
      {"<U3", "str"},    {"<M8[ns]", "datetime64"}, {"<", "unknown"},     {"", "unknown"}};
  for (const auto& [descr, name] : names)
    CHECK(refuses_file(load_npy, npy_bytes(npy_dictionary(descr, "0,")), {descr, name}));
  CHECK(refuses_file(load_npy, npy_bytes("{'descr': [('a', '<f4')]}"), {"structured"}));
}

TEST_CASE("an npy file that is cut, too long, or claims too much is refused") {
  const std::string whole = npy_bytes(npy_dictionary("<f4", "2,"), "12345678");
  for (size_t length = 0; length < whole.size(); ++length) {
    CHECK(refuses_file(load_npy, whole.substr(0, length),
                       {length < 10 ? "ends inside its header" : "cut short"}));
  }
  CHECK(refuses_file(load_npy, whole + "9", {"too long"}));
  CHECK(refuses_file(load_npy, npy_bytes(npy_dictionary("<f4", "1000000000,")), {"cut short"}));
  CHECK(refuses_file(load_npy, npy_bytes(npy_dictionary("|u1", "4294967296, 4294967296")),
                     {"too large"}));
  CHECK(refuses_file(load_npy, npy_bytes(std::string((1 << 20) + 1, ' '), "", 2), {"limit"}));
}

TEST_CASE("a malformed npy header is refused by its cause") {
  const auto refused = [](const std::string& header, const std::string& cause) {
    return refuses_file(load_npy, npy_bytes(header), {cause});
  };
  CHECK(refuses_file(load_npy, "1,2,3\n4,5,6\n", {"no .npy file"}));
  CHECK(refuses_file(load_npy, "PK\3\4 and so on", {".npz"}));
  CHECK(refuses_file(load_npy, npy_bytes("{}", "", 4), {"version is 4.0"}));
  CHECK(refused("", "expected \"{\""));
  CHECK(refused("{'descr", "expected a string"));
  CHECK(refused("{'descr': '<f4', 'shape': ()}", "no fortran_order"));
  CHECK(refused("{'shape': (), 'shape': ()}", "twice"));
  CHECK(refused("{'strides': ()}", "\"strides\" is unknown"));
  CHECK(refused("{'fortran_order': 1}", "True or False"));
  CHECK(refused(npy_dictionary("<f4", "0,") + "x", "expected its end"));
  CHECK(refused(npy_dictionary("<f4", "1.5,"), "expected \")\""));
  for (const char* shape : {"-1,", ",", "9223372036854775808,"})
    CHECK(refused(npy_dictionary("<f4", shape), "expected a size"));
  std::string axes;
  for (int axis = 0; axis <= max_rank; ++axis) axes += "1,";
  CHECK(refused(npy_dictionary("<f4", axes), "limit of 32"));
}

TEST_CASE("complex arrays come as pairs, in either order") {
  const std::string data = raw_bytes(std::vector<float>{1, 2, 3, 4, 5, 6, 7, 8}, std::endian::big);
  const std::string by_columns = "{'descr': '>c8', 'fortran_order': True, 'shape': (2, 2)}";
  const Complex z = view_as_complex(load_npy_bytes(npy_bytes(by_columns, data)));
  CHECK(same(z.imag, tensor({{2, 6}, {4, 8}})));
  const TemporaryFolder folder;
  save_npy(folder.path("z.npy"), z);
  CHECK(
      contains(read_file(folder.path("z.npy")), "'<c8', 'fortran_order': False, 'shape': (2, 2)"));
  CHECK(same(load_npy(folder.path("z.npy")), view_as_real(z)));
}

TEST_CASE("npz files keep their tensors, and a damaged one is refused") {
  const TemporaryFolder folder;
  const std::string path = folder.path("a.npz");
  const TensorMap all = {
      {"größe/x", transpose(randn({3, 5}))}, {"ids", arange(700)}, {"none", zeros({0})}};
  for (const bool compressed : {false, true}) {
    save_npz(path, all, {.compressed = compressed});
    CHECK(std::ranges::equal(load_npz(path), all, [](const auto& a, const auto& b) {
      return a.first == b.first && same(a.second, b.second);
    }));
    std::string bytes = read_file(path);
    CHECK((bytes.size() < 5600) == compressed);
    CHECK(refuses<FileError>([&] { load_npz(path, {.max_bytes = 5000}); }, {"max_bytes"}));
    CHECK(refuses<FileError>([&] { load_npz(path, {.max_members = 2}); }, {"max_members"}));
    CHECK(refuses<LodError>([&] { save_npz(path, {{"x", from_sequences({ones({2})})}}); }));
    CHECK(read_file(path) == bytes);
    CHECK(refuses<FileError>(
        [&] { load_npz(folder.write("cut", bytes.substr(0, compressed ? 22 : 900))); },
        {"cut short"}));
    bytes[900] ^= 1;
    CHECK(refuses<FileError>([&] { load_npz(folder.write("bad", bytes)); }, {"ids.npy"}));
  }
  save_npz(path, {});
  CHECK(load_npz(path).empty());
  save_npy(path, ones({2}));
  CHECK(refuses<FileError>([&] { load_npz(path); }, {"load_npy reads"}));
}
