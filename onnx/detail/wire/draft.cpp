#include <spool/io/detail/encoding.h>
#include <spool/onnx/detail/wire/draft.h>
#include <spool/onnx/detail/wire/schema.h>

#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <utility>

namespace spool::detail::onnx {
namespace {

// A broadcast view may have so many elements that its bytes would overflow.
int64_t drafted_bytes(const Array& values) {
  return std::min(values.numel(), schema::most_bytes) * size_of(values.dtype());
}

}  // namespace

Draft& Draft::integer(int field, int64_t value) {
  protozero::pbf_writer(tail_).add_int64(field, value);
  return *this;
}

Draft& Draft::real(int field, float value) {
  protozero::pbf_writer(tail_).add_float(field, value);
  return *this;
}

Draft& Draft::text(int field, std::string_view value) {
  begin_bytes(field, std::ssize(value));
  tail_ += value;
  return *this;
}

Draft& Draft::message(int field, const Draft& value) {
  begin_bytes(field, value.size());
  for (const Piece& piece : value.pieces_) {
    tail_ += piece.bytes;
    append(piece.values);
  }
  tail_ += value.tail_;
  return *this;
}

Draft& Draft::elements(int field, const Array& values) {
  begin_bytes(field, drafted_bytes(values));
  append(values);
  return *this;
}

void Draft::begin_bytes(int field, int64_t length) {
  protozero::add_varint_to_buffer(
      &tail_, protozero::tag_and_type(field, protozero::pbf_wire_type::length_delimited));
  protozero::add_varint_to_buffer(&tail_, length);
}

void Draft::append(const Array& values) {
  size_before_tail_ = size() + drafted_bytes(values);
  pieces_.push_back({std::exchange(tail_, {}), values});
}

void Draft::write(AtomicFile& file) const {
  for (const Piece& piece : pieces_) {
    file.write(piece.bytes);
    write_elements(file, piece.values);
  }
  file.write(tail_);
}

}  // namespace spool::detail::onnx
