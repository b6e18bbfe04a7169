#include <spool/io/detail/encoding.h>
#include <spool/onnx/detail/wire/message_builder.h>
#include <spool/onnx/detail/wire/schema.h>

#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <utility>

namespace spool::detail::onnx {
namespace {

// A broadcast view may have so many elements that its bytes would overflow.
int64_t bytes_to_write(const Array& values) {
  return std::min(values.numel(), schema::most_bytes) * size_of(values.dtype());
}

}  // namespace

MessageBuilder& MessageBuilder::integer(int field, int64_t value) {
  protozero::pbf_writer(tail_).add_int64(field, value);
  return *this;
}

MessageBuilder& MessageBuilder::real(int field, float value) {
  protozero::pbf_writer(tail_).add_float(field, value);
  return *this;
}

MessageBuilder& MessageBuilder::text(int field, std::string_view value) {
  begin_bytes(field, std::ssize(value));
  tail_ += value;
  return *this;
}

MessageBuilder& MessageBuilder::message(int field, const MessageBuilder& value) {
  begin_bytes(field, value.size());
  for (const Piece& piece : value.pieces_) {
    tail_ += piece.bytes;
    append(piece.values);
  }
  tail_ += value.tail_;
  return *this;
}

MessageBuilder& MessageBuilder::elements(int field, const Array& values) {
  begin_bytes(field, bytes_to_write(values));
  append(values);
  return *this;
}

void MessageBuilder::begin_bytes(int field, int64_t length) {
  protozero::add_varint_to_buffer(
      &tail_, protozero::tag_and_type(field, protozero::pbf_wire_type::length_delimited));
  protozero::add_varint_to_buffer(&tail_, length);
}

void MessageBuilder::append(const Array& values) {
  size_before_tail_ = size() + bytes_to_write(values);
  pieces_.push_back({std::exchange(tail_, {}), values});
}

void MessageBuilder::write(AtomicFile& file) const {
  for (const Piece& piece : pieces_) {
    file.write(piece.bytes);
    write_elements([&](auto bytes) { file.write(bytes); }, piece.values);
  }
  file.write(tail_);
}

}  // namespace spool::detail::onnx
