#include "support/ragged.h"

namespace {

Tensor integer_list(const std::vector<int64_t>& values) { return from_vector(values); }

// Three documents, the second empty, with six sentences.
Tensor documents(const std::vector<int64_t>& lengths = {0, 3, 1, 0, 4, 0}) {
  return ragged_variable({{2, 0, 4}, lengths}, {2, 3});
}

}  // namespace

TEST_CASE("a list of tensors becomes a LoD tensor, level by level, and comes back") {
  const Inputs parts = {variable({2, 3}), variable({0, 3}), variable({1, 3})};
  const Tensor flat = from_sequences(parts);
  CHECK(flat.lod() == Lod::from_lengths({{2, 0, 1}}));
  check_same_with_gradients(flat, concat(parts), parts);
  CHECK(to_sequences(flat)[2].lod().empty());
  CHECK(same(to_sequences(flat)[2], parts[2]));

  const Tensor x = documents();
  const Tensor deep = from_sequences({x, select_sequences(x, integer_list({})), x});
  CHECK(deep.lod().lengths()[0] == std::vector<int64_t>{3, 0, 3});
  const Tensor back = to_sequences(deep)[2];
  CHECK(back.lod() == x.lod());
  check_same_with_gradients(back, x, {x});
}

TEST_CASE("select_sequences takes whole outermost sequences, and adds repeats' gradients") {
  const Tensor x = documents();
  const std::vector<Tensor> each = to_sequences(x);
  const Tensor chosen = select_sequences(x, integer_list({2, 1, 0, 2}));
  CHECK(chosen.lod() == Lod::from_lengths({{4, 0, 2, 4}, {1, 0, 4, 0, 0, 3, 1, 0, 4, 0}}));
  check_same_with_gradients(chosen, concat({each[2], each[0], each[2]}), {x});
}

TEST_CASE("reversing, slicing and joining a batch equal its sequences taken one at a time") {
  const Tensor x = relaid(documents(), GENERATE(Layout::dense, Layout::strided));
  CHECK(sequence_reverse(x).lod() == x.lod());
  check_same_with_gradients(
      sequence_reverse(x), map_sequences(x, [](const Tensor& rows) { return flip(rows, 0); }), {x});

  const Tensor tails =
      sequence_slice(x, integer_list({0, 1, 1, 0, 1, 0}), integer_list({0, 2, 0, 0, 2, 0}));
  CHECK(tails.lod() == Lod::from_lengths({{2, 0, 4}, {0, 2, 0, 0, 2, 0}}));
  check_same_with_gradients(
      tails, map_sequences(x, [](const Tensor& rows) { return slice(rows, 0, 1, 3); }), {x});

  const Tensor y = documents({2, 0, 1, 0, 3, 0});
  const std::vector<Tensor> others = split(y, y.lod().lengths().back());
  const Tensor joined = sequence_concat({x, y, x});
  CHECK(joined.lod() == Lod::from_lengths({{2, 0, 4}, {2, 6, 3, 0, 11, 0}}));
  size_t i = 0;
  const auto join = [&](const Tensor& rows) { return concat({rows, others[i++], rows}); };
  check_same_with_gradients(joined, map_sequences(x, join), {x, y});
}

TEST_CASE("padding fills each sequence up, and unpadding undoes it with all levels") {
  const Tensor x = documents();
  const Tensor padded = sequence_pad(x, -1);
  const auto fill_up = [](const Tensor& rows) {
    return expand_dims(pad(rows, 0, 0, 4 - rows.size(0), -1), 0);
  };
  check_same_with_gradients(padded, map_sequences(x, fill_up), {x});

  const Tensor lengths = sequence_lengths(x);
  CHECK(same(lengths, integer_list({0, 3, 1, 0, 4, 0})));
  CHECK(same(sequence_mask(lengths), select(flatten(not_equal(padded, -1), 2), 2, 0)));
  const Tensor back = sequence_unpad(padded, lengths);
  CHECK(back.lod() == x.lod());
  check_same_with_gradients(back, x, {x});
}

TEST_CASE("sequence edits take integers, and batches without rows") {
  const Tensor ids = with_lod(integer_list({5, 6, 7}), Lod::from_lengths({{1, 2}}));
  CHECK(same(sequence_pad(ids, -100), tensor({{5, -100}, {6, 7}}, DType::i64)));
  CHECK(same(sequence_mask(integer_list({1, 3}), 2), tensor({{1, 0}, {1, 1}}, DType::boolean)));
  for (const int64_t count : {0, 2}) {
    const Tensor x = ragged_variable({std::vector<int64_t>(count, 0)}, {3});
    const Tensor lengths = sequence_lengths(x);
    CHECK(sequence_pad(x).shape() == Shape{count, 0, 3});
    CHECK(sequence_mask(lengths).shape() == Shape{count, 0});
    CHECK(std::ssize(to_sequences(x)) == count);
    for (const Tensor& y :
         {sequence_reverse(x), sequence_concat({x, x}), sequence_slice(x, lengths, lengths),
          sequence_unpad(sequence_pad(x), lengths), sequence_conv(x, ones({6, 3}), 2, -1)}) {
      CHECK(y.lod() == x.lod());
      CHECK(grad(sum(y), {x})[0].shape() == x.shape());
    }
  }
}

TEST_CASE("sequence_conv sees a window of each sequence's own rows") {
  const Tensor x = ragged_variable({{2, 0, 3}, {0, 5, 1, 0, 2}}, {3});
  for (const auto& window : {std::pair{3, -1}, {1, 0}, {4, -3}, {2, 1}, {7, -2}}) {
    const int width = window.first;
    const int start = window.second;
    const Tensor filter = variable({width * 3, 2});
    const auto convolve = [&](const Tensor& rows) {
      const Tensor padded = pad(rows, 0, 10, 10);
      Tensor total = zeros({rows.size(0), 2});
      for (int k = 0; k < width; ++k) {
        total = total + matmul(slice(padded, 0, 10 + start + k, 10 + start + k + rows.size(0)),
                               slice(filter, 0, 3 * k, 3 * k + 3));
      }
      return total;
    };
    const Tensor y = sequence_conv(x, filter, width, start);
    CHECK(y.lod() == x.lod());
    check_same_with_gradients(y, map_sequences(x, convolve), {x, filter});
  }
}

TEST_CASE("sequence edits refuse what does not fit, and show it") {
  const Tensor dense = zeros({5, 2});
  const Tensor x = with_lod(dense, Lod::from_lengths({{2, 3}}));
  const Tensor two = integer_list({1, 2});
  CHECK(refuses<LodError>([&] { sequence_reverse(dense); }, {"sequence_reverse", "[5, 2]"}));
  CHECK(refuses<LodError>([&] { sequence_concat({x, dense}); }, {"sequence_concat", "no LoD"}));
  CHECK(refuses<LodError>([&] { sequence_concat({x, from_sequences({dense})}); }, {"[[0, 5]]"}));
  CHECK(refuses<ShapeError>([&] { sequence_concat({x, sum(x, 1)}); }, {"[5, 2] and [5]"}));
  CHECK(refuses<IndexError>([&] { sequence_slice(x, two, two); }, {"sequence 1", "has 3"}));
  CHECK(refuses<ValueError>([&] { sequence_slice(x, -two, two); }, {"-1", "starts"}));
  CHECK(refuses<IndexError>([&] { sequence_unpad(zeros({2, 1}), two); }, {"length 2", "[2, 1]"}));
  CHECK(refuses<ShapeError>([&] { sequence_unpad(dense, two); }, {"[2]", "5 sequences"}));
  CHECK(refuses<DTypeError>([&] { sequence_mask(dense); }, {"sequence_mask", "float32"}));
  CHECK(refuses<ValueError>([&] { sequence_mask(two, -2); }, {"-2"}));
  CHECK(refuses<LodError>([&] { from_sequences({x, dense}); }, {"from_sequences", "depth"}));
  CHECK(refuses<ShapeError>([&] { from_sequences({tensor(1), dense}); }, {"[]"}));
  CHECK(refuses<ValueError>([&] { from_sequences({}); }, {"empty"}));
  CHECK(refuses<IndexError>([&] { select_sequences(x, two); }, {"index 2", "2 sequences"}));
  CHECK(refuses<ShapeError>([&] { sequence_conv(x, dense, 2, 0); }, {"[5, 2]", "2 * features"}));
  CHECK(refuses<ValueError>([&] { sequence_conv(x, dense, 0, 0); }, {"width 0"}));
}
