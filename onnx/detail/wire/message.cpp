#include <spool/onnx/detail/wire/message.h>
#include <spool/onnx/detail/wire/schema.h>

namespace spool::detail::onnx {

void MessageFile::count_parts(int count) {
  constexpr int64_t most_parts = 2'000'000;
  parts_ += count;
  if (parts_ > most_parts)
    refuse("it has more than {} nodes, names, axes and attribute values, which is the limit",
           most_parts);
}

int Message::next() {
  if (untaken_) fields_.skip();
  untaken_ = fields_.next();
  return untaken_ ? static_cast<int>(fields_.tag()) : 0;
}

void Message::take(WireType type) {
  if (!fields_.has_wire_type(type)) throw protozero::unknown_pbf_wire_type_exception();
  untaken_ = false;
}

int64_t Message::integer() {
  take(WireType::varint);
  return fields_.get_int64();
}

float Message::real() {
  take(WireType::fixed32);
  return fields_.get_float();
}

std::string_view Message::bytes() {
  take(WireType::length_delimited);
  file_->count_parts();
  const protozero::data_view view = fields_.get_view();
  return {view.data(), view.size()};
}

void Message::numbers(WireType type, FunctionRef<void(uint64_t)> visit) {
  const bool packed = fields_.has_wire_type(WireType::length_delimited);
  take(packed ? WireType::length_delimited : type);
  const auto visit_all = [&](const auto& all) {
    for (const uint64_t bits : all) visit(bits);
  };
  switch (type) {
    case WireType::fixed32:
      return packed ? visit_all(fields_.get_packed_fixed32()) : visit(fields_.get_fixed32());
    case WireType::fixed64:
      return packed ? visit_all(fields_.get_packed_fixed64()) : visit(fields_.get_fixed64());
    default: return packed ? visit_all(fields_.get_packed_uint64()) : visit(fields_.get_uint64());
  }
}

void read_message(MessageFile& file, FunctionRef<void(Message)> read) {
  if (file.remaining() == 0) file.refuse("the file is empty");
  if (file.remaining() > schema::most_bytes) {
    file.refuse_format(
        fmt::format("it has {} bytes, and no ONNX file has 2 GiB or more", file.remaining()));
  }
  const std::string bytes = file.read_rest();
  // The high bytes of the length of its header, and the start of that.
  using namespace std::string_view_literals;
  if (bytes.size() > 10 && std::string_view(bytes).substr(4, 6) == "\0\0\0\0{\""sv)
    file.refuse("this is a safetensors file, which load_safetensors reads");
  try {
    read(Message(file, bytes));
  } catch (const protozero::end_of_buffer_exception&) {
    file.refuse_format("it ends inside a field: it is cut short, or no ONNX file");
  } catch (const protozero::exception&) {
    file.refuse_format("it has a malformed field: it is damaged, or no ONNX file");
  }
}

}  // namespace spool::detail::onnx
