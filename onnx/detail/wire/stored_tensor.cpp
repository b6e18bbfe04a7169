#include <spool/onnx/detail/wire/element_type.h>
#include <spool/onnx/detail/wire/schema.h>
#include <spool/onnx/detail/wire/stored_tensor.h>

#include <algorithm>
#include <cstring>
#include <optional>

namespace spool::detail::onnx {
namespace {

struct TensorHeader {
  std::string name;
  Shape shape;
  int64_t type = 0;
  std::optional<std::string_view> raw;
  bool is_external = false;
  ExternalPlace place;
};

void read_place_entry(Message entry, ExternalPlace& place) {
  std::string_view key, value;
  while (const int field = entry.next()) {
    if (field == schema::StringEntry::key) key = entry.bytes();
    if (field == schema::StringEntry::value) value = entry.bytes();
  }
  if (key == "location") place.location = value;
  if (key == "offset") place.offset = value;
  if (key == "length") place.length = value;
}

TensorHeader read_tensor_header(Message message) {
  TensorHeader header;
  const auto add_axis = [&](uint64_t size) {
    if (header.shape.rank() == max_rank)
      message.file().refuse("a tensor has more than {} axes, which is the limit", max_rank);
    header.shape.push_back(static_cast<int64_t>(size));
  };
  while (const int field = message.next()) {
    switch (field) {
      case schema::Tensor::name: header.name = message.bytes(); break;
      case schema::Tensor::dims: message.numbers(WireType::varint, add_axis); break;
      case schema::Tensor::data_type: header.type = message.integer(); break;
      case schema::Tensor::raw_data: header.raw = message.bytes(); break;
      case schema::Tensor::data_location: header.is_external = message.integer() == 1; break;
      case schema::Tensor::external_data: read_place_entry(message.message(), header.place); break;
      default: break;
    }
  }
  return header;
}

// Visits the bits of the elements that a tensor lists in `list`, which may come in several pieces.
void visit_listed(Message message, int list, FunctionRef<void(uint64_t)> visit) {
  const WireType type = list == schema::Tensor::float_data    ? WireType::fixed32
                        : list == schema::Tensor::double_data ? WireType::fixed64
                                                              : WireType::varint;
  while (const int field = message.next()) {
    if (field == list) message.numbers(type, visit);
  }
}

Array read_values(const Message& message, const TensorHeader& header, const ElementType& type,
                  ExternalData& external) {
  const MessageFile& file = message.file();
  const Encoding& encoding = *type.encoding;
  const std::string tensor =
      header.name.empty() ? "a tensor" : fmt::format("the tensor {:?}", header.name);
  const Shape& shape = header.shape;
  const bool negative = std::ranges::any_of(shape, [](int64_t size) { return size < 0; });
  const std::optional<int64_t> bytes = negative ? std::nullopt : encoding.bytes(shape);
  if (!bytes) file.refuse("{} has the impossible shape {}", tensor, shape);

  const auto expect = [&](int64_t found, int64_t needed, std::string_view unit) {
    if (found == needed) return;
    file.refuse("{} is {} {}, which takes {} {}, but its data has {}", tensor, type.name, shape,
                needed, unit, found);
  };
  const auto filled_by = [&](FunctionRef<void(std::span<std::byte>)> fill) {
    Array values(shape, encoding.dtype);
    read_elements(values, encoding, std::endian::little, fill);
    return values;
  };

  if (header.is_external) {
    InputFile data = external.open(tensor, header.place, *bytes);
    return filled_by([&](std::span<std::byte> to) { data.read(to, "data"); });
  }
  if (header.raw) {
    expect(std::ssize(*header.raw), *bytes, "bytes");
    return filled_by([&](std::span<std::byte> to) {
      std::ranges::copy(std::as_bytes(std::span(*header.raw)), to.begin());
    });
  }
  int64_t count = 0;
  visit_listed(message, type.field, [&](uint64_t /*bits*/) { ++count; });
  expect(count, shape.numel(), "elements");
  return filled_by([&](std::span<std::byte> to) {
    // A narrow element is in the low bits of its number, and they come first.
    visit_listed(message, type.field, [&](uint64_t bits) {
      std::memcpy(to.data(), &bits, encoding.width);
      to = to.subspan(encoding.width);
    });
  });
}

}  // namespace

StoredTensor read_stored_tensor(const Message& message, ExternalData& external) {
  const TensorHeader header = read_tensor_header(message);
  message.file().count_parts(4 + header.shape.rank());  // even an empty one takes memory
  const ElementType type = element_type(header.type);
  if (!type.encoding) return {.name = header.name, .unsupported = type.name};
  const Array values = read_values(message, header, type, external);
  if (type.name == "uint64" &&
      std::ranges::any_of(values.elements<int64_t>(), [](int64_t value) { return value < 0; }))
    return {.name = header.name, .unsupported = "uint64 values past the range of int64"};
  return {header.name, Tensor(values)};
}

}  // namespace spool::detail::onnx
