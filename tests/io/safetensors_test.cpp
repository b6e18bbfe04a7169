#include <cmath>

#include "support/tensor_files.h"

namespace {

std::string header_entry(const std::string& name, const std::string& dtype,
                         const std::string& shape, int64_t begin, int64_t end) {
  return fmt::format(R"("{}":{{"dtype":"{}","shape":[{}],"data_offsets":[{},{}]}})", name, dtype,
                     shape, begin, end);
}

template <class T>
Tensor load_stored_as(const std::string& dtype, const std::vector<T>& numbers) {
  const std::string data = raw_bytes(numbers);
  const std::string entry =
      header_entry("x", dtype, std::to_string(numbers.size()), 0, std::ssize(data));
  const TemporaryFolder folder;
  return load_safetensors(folder.write("x", safetensors_bytes("{" + entry + "}", data))).at("x");
}

bool refuses_members(const std::string& members, size_t data,
                     const std::vector<std::string>& cause) {
  const std::string bytes = safetensors_bytes("{" + members + "}", std::string(data, '\1'));
  return refuses_file(load_safetensors, bytes, cause) &&
         refuses_file(load_safetensors_metadata, bytes, cause);
}

}  // namespace

TEST_CASE("safetensors keeps every dtype, at any rank and in any layout") {
  TensorMap tensors;
  for (const DType dtype : every_dtype) {
    for (const Shape& shape : {Shape{}, Shape{0}, Shape{2, 0, 3}, Shape{3}, Shape{2, 3, 5}}) {
      for (const Layout layout : {Layout::dense, Layout::column_major, Layout::strided}) {
        const std::string name = fmt::format("{} {} \"{}\"", dtype, shape, tensors.size());
        tensors[name] = relaid(cast(randint(0, 9, shape), dtype), layout);
      }
    }
  }
  tensors[""] = expand(variable({3, 1}), {3, 4});
  tensors["special"] = tensor({NAN, INFINITY, -INFINITY, 1e-45});
  tensors["in pieces"] = expand_dims(transpose(randn({531, 503}), 0, 1), 0);

  const TemporaryFolder folder;
  save_safetensors(folder.path("a"), tensors);
  const TensorMap loaded = load_safetensors(folder.path("a"));
  REQUIRE(loaded.size() == tensors.size());
  for (const auto& [name, saved] : tensors) {
    INFO(name);
    CHECK(same(loaded.at(name), saved));
    CHECK(loaded.at(name).is_contiguous());
    CHECK(!loaded.at(name).requires_grad());
  }

  save_safetensors(folder.path("a"), {});
  CHECK(load_safetensors(folder.path("a")).empty());
  CHECK(load_safetensors_metadata(folder.path("a")).empty());
}

TEST_CASE("safetensors is written with a padded header and aligned data") {
  const TemporaryFolder folder;
  save_safetensors(folder.path("a"), {{"a", ones({3}, DType::u8)}, {"b", full({}, 2, DType::i64)}});
  const std::string header =
      "{" + header_entry("b", "I64", "", 0, 8) + "," + header_entry("a", "U8", "3", 8, 11) + "}";
  CHECK(read_file(folder.path("a")) ==
        safetensors_bytes(fmt::format("{:112}", header), raw_bytes<int64_t>({2}) + "\1\1\1"));
}

TEST_CASE("safetensors keeps metadata and LoDs, and hides the keys of the LoDs") {
  const TemporaryFolder folder;
  const std::string path = folder.path("a.safetensors");
  const Lod lod = Lod::from_offsets({{0, 2, 3}, {0, 1, 1, 4}});
  const Tensor words = with_lod(randn({4, 2}), lod);
  const Metadata metadata = {{"note", "caf\u00e9 \"quoted\"\n"}, {"", ""}, {"shape", "[1]"}};
  save_safetensors(path, {{"words", words}, {"dense", ones({4}, DType::i64)}}, metadata);

  const TensorMap loaded = load_safetensors(path);
  CHECK(same(loaded.at("words"), words));
  CHECK(same(loaded.at("dense"), ones({4}, DType::i64)));
  CHECK(loaded.at("words").lod() == lod);
  CHECK(loaded.at("dense").lod().empty());
  CHECK(load_safetensors_metadata(path) == metadata);
  CHECK(contains(read_file(path), R"("spool.lod.words":"[[0,2,3],[0,1,1,4]]")"));
}

TEST_CASE("load_safetensors widens what spool has no dtype for") {
  CHECK(same(load_stored_as<uint16_t>("BF16", {0x3F80, 0xC049, 0x7F80, 0x7FC0, 0x0001}),
             tensor({1, -3.140625, INFINITY, NAN, 0x1p-133})));
  CHECK(same(load_stored_as<int8_t>("I8", {-128, 127}), from_vector<int32_t>({-128, 127}, {2})));
  CHECK(same(load_stored_as<int16_t>("I16", {-32768, 5}), from_vector<int32_t>({-32768, 5}, {2})));
  CHECK(same(load_stored_as<uint16_t>("U16", {65535, 5}), from_vector<int32_t>({65535, 5}, {2})));
  CHECK(same(load_stored_as<uint32_t>("U32", {~0U, 5}), from_vector<int64_t>({~0U, 5}, {2})));
  CHECK(sum(load_stored_as<uint8_t>("BOOL", {0, 1, 2, 255})).item<int>() == 3);
}

TEST_CASE("every float16 is widened exactly") {
  std::vector<uint16_t> all;
  std::vector<float> expected;
  for (int bits = 0; bits < 65536; ++bits) {
    const int exponent = bits >> 10 & 31;
    const auto fraction = static_cast<float>(bits & 1023);
    float value =
        exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    if (exponent == 31) value = fraction == 0 ? INFINITY : NAN;
    all.push_back(bits);
    expected.push_back(bits >> 15 != 0 ? -value : value);
  }
  const Tensor loaded = load_stored_as("F16", all);
  CHECK(same(loaded, from_vector(expected, {65536})));
  CHECK(std::signbit(loaded.data<float>()[0x8000]));
}

TEST_CASE("load_safetensors takes unaligned data, any order, and fields that it does not know") {
  const std::string header = R"({"wide": {"data_offsets": [1, 9], "shape": [], "dtype": "F64",
      "later": [{"shape": [-1.5, null]}, true, 7, "x"]}, "__metadata__": null, )" +
                             header_entry("none", "F32", "0", 1, 1) + "," +
                             header_entry("\\u00e9", "U8", "1", 0, 1) + "} ";
  const TemporaryFolder folder;
  const TensorMap loaded = load_safetensors(
      folder.write("a", safetensors_bytes(header, "\7" + raw_bytes<double>({0.1}))));
  CHECK(same(loaded.at("wide"), full({}, 0.1, DType::f64)));
  CHECK(same(loaded.at("none"), zeros({0})));
  CHECK(same(loaded.at("\u00e9"), full({1}, 7, DType::u8)));
}

TEST_CASE("a safetensors file that is cut anywhere is refused") {
  const std::string whole =
      safetensors_bytes("{" + header_entry("a", "F32", "2", 0, 8) + "}", "12345678");
  for (size_t length = 0; length < whole.size(); ++length) {
    CHECK(refuses_file(load_safetensors, whole.substr(0, length),
                       {length < 8 ? "ends inside its header" : "cut short"}));
  }
}

TEST_CASE("safetensors offsets must fill the data exactly") {
  const std::string a = header_entry("a", "F32", "2", 0, 8);
  CHECK(refuses_members(a + "," + header_entry("b", "F32", "2", 4, 12), 12, {"\"b\" overlap"}));
  CHECK(refuses_members(a + "," + header_entry("b", "F32", "2", 0, 8), 8, {"overlap"}));
  CHECK(refuses_members(a + "," + header_entry("b", "U8", "1", 9, 10), 10, {"gap of 1", "\"b\""}));
  CHECK(refuses_members(a, 9, {"8 bytes", "holds 9", "too long"}));
  CHECK(refuses_members(header_entry("a", "F32", "3", 0, 8), 8, {"takes 12 bytes", "span 8"}));
  CHECK(refuses_members(header_entry("a", "U8", "0", 8, 0), 8, {"data_offsets of \"a\""}));
  CHECK(refuses_members(header_entry("a", "U8", "8", -8, 0), 8, {"data_offsets of \"a\""}));
}

TEST_CASE("a safetensors header that claims too much is refused before any allocation") {
  CHECK(refuses_file(load_safetensors, raw_bytes<uint64_t>({~uint64_t{0}}) + "{}", {"only 2"}));
  CHECK(refuses_members(header_entry("a", "U8", "1000000000", 0, 1000000000), 8, {"cut short"}));
  CHECK(refuses_members(header_entry("a", "U8", "4294967296,4294967296", 0, 0), 0, {"too large"}));
  CHECK(refuses_members(header_entry("a", "F64", "0,4611686018427387904", 0, 0), 0, {"too large"}));

  const TemporaryFolder folder;
  const std::string path = folder.write("a", raw_bytes<uint64_t>({100'000'001}));
  std::filesystem::resize_file(path, 100'000'009);
  CHECK(refuses<FileError>([&] { load_safetensors(path); }, {"the limit is 100000000"}));
}

TEST_CASE("a malformed safetensors header is refused by its cause") {
  for (const std::string header : {"", "{", "{}x", "{\"\xff\":{}}", "{,}"})
    CHECK(refuses_file(load_safetensors, safetensors_bytes(header), {"not valid JSON"}));
  CHECK(refuses_file(load_safetensors, safetensors_bytes({"{}\0x", 4}), {"not valid JSON"}));
  for (const std::string header : {"[]", "7", "null", "\"a\""})
    CHECK(refuses_file(load_safetensors, safetensors_bytes(header), {"not a JSON object"}));

  const std::string a = header_entry("a", "U8", "0", 0, 0);
  CHECK(refuses_members(a + "," + a, 0, {"\"a\" appears twice"}));
  CHECK(refuses_members(R"("a":{"shape":[],"shape":[]})", 0, {"\"shape\" appears twice"}));
  CHECK(refuses_members(R"("__metadata__":{"k":"1","k":"2"})", 0, {"\"k\" appears twice"}));
  CHECK(refuses_members(R"("__metadata__":{"k":1})", 0, {"\"k\" is not a string"}));
  CHECK(refuses_members(R"("a":[])", 0, {"\"a\" is not a JSON object"}));
  CHECK(refuses_members(R"("a":{"dtype":"U8","shape":[]})", 0, {"has no data_offsets"}));
  CHECK(refuses_members(R"("a":{"dtype":4})", 0, {"dtype of \"a\""}));
  CHECK(refuses_members(R"("a":{"shape":4})", 0, {"shape of \"a\""}));
  CHECK(refuses_members(R"("a":{"x":)" + std::string(100000, '['), 0, {"more than 32 deep"}));

  std::string axes = "1";
  for (int axis = 0; axis < max_rank; ++axis) axes += ",1";
  for (const std::string shape : {"-1", "1.0", "\"1\"", "[1]", "9223372036854775808", axes.c_str()})
    CHECK(refuses_members(header_entry("a", "U8", shape, 0, 1), 1, {"shape of \"a\""}));
  for (const std::string dtype : {"U64", "F8_E4M3", "C64", "f32", ""})
    CHECK(
        refuses_file(load_safetensors,
                     safetensors_bytes("{" + header_entry("a", dtype, "1", 0, 8) + "}", "12345678"),
                     {"dtype \"" + dtype + "\""}));
}

TEST_CASE("a stored LoD that does not fit its tensor is refused") {
  const auto with_text = [](const std::string& name, const std::string& text) {
    return fmt::format(R"("__metadata__":{{"spool.lod.{}":"{}"}},{})", name, text,
                       header_entry("a", "U8", "3", 0, 3));
  };
  for (const std::string text : {"", "[]", "3", "[0,3]", "[[0,3.0]]", "[[[0]]]", "[[0,{}]]", "{}",
                                 "[[0,3]", "[[]]", "[[1,3]]", "[[0,4]]", "[[0,-1,3]]"}) {
    INFO(text);
    CHECK(refuses_members(with_text("a", text), 3, {"the LoD of \"a\""}));
  }
  CHECK(refuses_members(with_text("b", "[[0,3]]"), 3, {"spool.lod.b", "not there"}));
}

TEST_CASE("save_safetensors refuses what the format cannot hold, and keeps the old file") {
  const TemporaryFolder folder;
  const std::string path = folder.write("a", "old");
  const auto refused = [&](const TensorMap& tensors, const Metadata& notes, const char* cause) {
    return refuses<ValueError>([&] { save_safetensors(path, tensors, notes); }, {path, cause});
  };
  CHECK(refused({{"w", Tensor()}}, {}, "\"w\" is undefined"));
  CHECK(refused({{"__metadata__", ones({})}}, {}, "reserved"));
  CHECK(refused({{"caf\xe9", ones({})}}, {}, "not UTF-8"));
  CHECK(refused({{"w", expand(ones({}), {int64_t{1} << 62})}}, {}, "too large"));
  CHECK(refused({}, {{"note", "\xff"}}, "not UTF-8"));
  CHECK(refused({}, {{"spool.lod.w", "[[0]]"}}, "reserved"));
  CHECK(read_file(path) == "old");
}

TEST_CASE("every loader says why a file cannot be opened") {
  const TemporaryFolder folder;
  const std::function<void(const std::string&)> loaders[] = {load_safetensors, load_npy, load_idx};
  for (const auto& load : loaders) {
    CHECK(refuses<FileError>([&] { load(folder.path("a\nb")); }, {"a\\nb", "No such file"}));
    CHECK(refuses<FileError>([&] { load(folder.path("")); }, {"is a directory"}));
  }
}

TEST_CASE("a file with the first released form of LoDs loads whole") {
  const TensorMap tensors = load_safetensors(SPOOL_TESTS_DIR "/fixtures/lod_v1.safetensors");
  CHECK(same(tensors.at("words"), arange(6)));
  CHECK(tensors.at("words").lod() == Lod::from_offsets({{0, 2, 3}, {0, 1, 1, 6}}));
  CHECK(tensors.at("dense").lod().empty());
}

TEST_CASE("a file of another kind is refused as what it is") {
  const std::string padding(100, 'x');
  CHECK(refuses_file(load_safetensors,
                     "{\n  \"metadata\": {\"total_size\": 1},\n  \"weight_map\": {}}",
                     {"JSON", "shards"}));
  CHECK(refuses_file(load_safetensors, "PK\x03\x04" + padding, {"torch.save"}));
  CHECK(refuses_file(load_safetensors, "\x80\x02\x8a\x0a" + padding, {"torch.save"}));
  CHECK(refuses_file(load_safetensors, npy_bytes(npy_dictionary("<f4", "0,")), {"load_npy"}));
  const std::string pointer = "version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n";
  CHECK(refuses_file(load_safetensors, pointer, {"Git LFS"}));
  CHECK(refuses_file(load_npy, pointer, {"Git LFS"}));
  CHECK(refuses_file(load_idx, "<!DOCTYPE html>", {"web page"}));
}

TEST_CASE("the metadata can be read from a file whose tensors cannot") {
  const std::string bytes = safetensors_bytes(
      R"({"__metadata__":{"note":"small"},"w":{"dtype":"F8_E4M3","shape":[2],"data_offsets":[0,2]}})",
      "ab");
  const TemporaryFolder folder;
  CHECK(load_safetensors_metadata(folder.write("small", bytes)) == Metadata{{"note", "small"}});
  CHECK(refuses_file(load_safetensors, bytes, {"F8_E4M3", "cannot hold"}));
}
