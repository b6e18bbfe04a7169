#include <random>

#include "support/devices.h"
#include "support/ragged.h"

namespace {

// What one subscript does, spelled out as lists of indices.
struct NaivePart {
  enum class Kind : uint8_t { integer, range, added, picks, gap } kind;
  std::vector<int64_t> indices = {};
  Shape shape = {};  // of picks
};

// Draws subscripts for a shape, and finds the elements that they name one at a time.
class RandomSubscripts {
 public:
  RandomSubscripts(const Shape& shape, std::mt19937& random) : shape_(shape), random_(random) {
    bool has_ellipsis = false;
    while (axis_ < shape.rank() && draw(0, 7) > 0) {
      switch (draw(0, 7)) {
        case 0: add_integer(); break;
        case 1:
        case 2: add_slice(); break;
        case 3: add_new_axis(); break;
        case 4:
        case 5: add_ids(); break;
        case 6: add_mask(); break;
        default:
          if (!std::exchange(has_ellipsis, true)) add_ellipsis();
      }
    }
    while (axis_ < shape.rank()) {
      if (has_ellipsis) subscripts.emplace_back(Slice{});
      add_whole_axis();
    }
  }

  // For each element of the result, its place in the flattened tensor.
  Tensor places() const {
    using enum NaivePart::Kind;
    const auto is_advanced = [](const NaivePart& part) {
      return part.kind == integer || part.kind == picks;
    };
    const auto first = std::ranges::find_if(parts_, is_advanced);
    const bool together =
        std::none_of(std::find_if_not(first, parts_.end(), is_advanced), parts_.end(), is_advanced);
    const auto makes_axis = [](const NaivePart& part) {
      return part.kind == range || part.kind == added;
    };
    const int picked_at = together ? std::count_if(parts_.begin(), first, makes_axis) : 0;
    std::vector<int64_t> sizes;
    for (const NaivePart& part : parts_) {
      if (makes_axis(part)) sizes.push_back(std::ssize(part.indices));
    }
    sizes.insert(sizes.begin() + picked_at, picked_.begin(), picked_.end());

    std::vector<int64_t> all(Shape(sizes).numel());
    for (int64_t element = 0; element < std::ssize(all); ++element) {
      std::vector<int64_t> position(sizes.size());
      for (int64_t rest = element, i = std::ssize(sizes) - 1; i >= 0; rest /= sizes[i--])
        position[i] = rest % sizes[i];
      const std::vector<int64_t> pick(position.begin() + picked_at,
                                      position.begin() + picked_at + picked_.rank());
      position.erase(position.begin() + picked_at, position.begin() + picked_at + picked_.rank());
      int axis = 0;
      for (size_t next = 0; const NaivePart& part : parts_) {
        const int64_t entry = makes_axis(part) ? position[next++] : broadcast_entry(part, pick);
        if (part.kind != added && part.kind != gap)
          all[element] = all[element] * shape_[axis++] + part.indices[entry];
      }
    }
    return from_vector(all, sizes);
  }

  std::vector<Subscript> subscripts;

 private:
  static int64_t broadcast_entry(const NaivePart& part, const std::vector<int64_t>& pick) {
    int64_t entry = 0;
    for (int i = -part.shape.rank(); i < 0; ++i)
      entry = entry * part.shape[i] + pick.end()[i] % part.shape[i];
    return entry;
  }

  int64_t draw(int64_t low, int64_t high) { return low + random_() % (high - low + 1); }
  int64_t size() const { return shape_[axis_]; }
  int64_t either_way(int64_t index) { return draw(0, 1) == 0 ? index : index - size(); }

  void add_integer() {
    if (size() == 0) return;
    parts_.push_back({NaivePart::Kind::integer, {draw(0, size() - 1)}});
    subscripts.emplace_back(either_way(parts_.back().indices[0]));
    ++axis_;
  }

  void add_slice() {
    const auto bound = [&] { return draw(0, 2) == 0 ? std::nullopt : std::optional(draw(-6, 6)); };
    const Slice slice = {bound(), bound(), std::array{1, 1, 2, 3, -1, -2}[draw(0, 5)]};
    const auto wrapped = [&](int64_t index) { return index < 0 ? index + size() : index; };
    const int64_t way = slice.step > 0 ? 1 : -1;
    std::vector<int64_t> between;
    for (int64_t i = way > 0 ? 0 : size() - 1; i >= 0 && i < size(); i += way) {
      if ((!slice.start || way * i >= way * wrapped(*slice.start)) &&
          (!slice.stop || way * i < way * wrapped(*slice.stop)))
        between.push_back(i);
    }
    parts_.push_back({NaivePart::Kind::range});
    for (size_t i = 0; i < between.size(); i += way * slice.step)
      parts_.back().indices.push_back(between[i]);
    subscripts.emplace_back(slice);
    ++axis_;
  }

  void add_new_axis() {
    if (std::exchange(has_new_axis_, true)) return;
    parts_.push_back({NaivePart::Kind::added, {0}});
    subscripts.emplace_back(new_axis);
  }

  void add_whole_axis() {
    parts_.push_back({NaivePart::Kind::range, arange(size()).to_vector<int64_t>()});
    ++axis_;
  }

  void add_ellipsis() {
    subscripts.emplace_back(ellipsis);
    parts_.push_back({NaivePart::Kind::gap});
    for (int64_t count = draw(0, shape_.rank() - axis_); count > 0; --count) add_whole_axis();
  }

  void add_ids() {
    if (size() == 0) return;
    const int64_t last = picked_.empty() ? draw(0, 3) : picked_[-1];
    const Shape shape = std::array{Shape{last}, Shape{2, 1}, Shape{2, last}}[draw(0, 2)];
    parts_.push_back({NaivePart::Kind::picks, {}, shape});
    std::vector<int64_t> ids(shape.numel());
    for (int64_t& id : ids)
      id = either_way(parts_.back().indices.emplace_back(draw(0, size() - 1)));
    subscripts.emplace_back(cast(from_vector(ids, shape), draw(0, 1) ? DType::i64 : DType::i32));
    picked_ = (zeros(picked_) + zeros(shape)).shape();
    ++axis_;
  }

  void add_mask() {
    if (!picked_.empty()) return;
    const Shape shape = shape_.between(axis_, std::min<int>(axis_ + draw(1, 2), shape_.rank()));
    std::vector<int64_t> mask(shape.numel());
    std::vector<int64_t> rows, columns;
    for (int64_t i = 0; i < shape.numel(); ++i) {
      mask[i] = draw(0, 1);
      if (mask[i] == 0) continue;
      rows.push_back(i / shape[-1]);
      columns.push_back(i % shape[-1]);
    }
    picked_ = {std::ssize(rows)};
    if (shape.rank() == 2) parts_.push_back({NaivePart::Kind::picks, rows, picked_});
    parts_.push_back({NaivePart::Kind::picks, columns, picked_});
    subscripts.emplace_back(cast(from_vector(mask, shape), DType::boolean));
    axis_ += shape.rank();
  }

  Shape shape_;
  std::mt19937& random_;
  int axis_ = 0;
  bool has_new_axis_ = false;
  Shape picked_;
  std::vector<NaivePart> parts_;
};

void check_random_subscripts(std::mt19937& random) {
  Shape shape;
  for (size_t rank = random() % 5; rank > 0; --rank)
    shape.push_back(random() % 20 == 0 ? 0 : 1 + random() % 4);
  const RandomSubscripts drawn(shape, random);
  const std::span<const Subscript> subscripts(drawn.subscripts);
  const Tensor places = drawn.places();
  const Tensor x = relaid(variable(shape), static_cast<Layout>(random() % 3));
  const Tensor list = flatten(places);
  check_same_with_gradients(x[subscripts],
                            reshape(index_select(flatten(x), 0, list), places.shape()), {x});

  const Tensor values =
      variable(places.shape().between(random() % (places.rank() + 1), places.rank()));
  // Each element comes from x, or from the last value that is written to it.
  std::vector<int64_t> sources = arange(x.numel()).to_vector<int64_t>();
  for (int64_t i = 0; const int64_t place : list.to_vector<int64_t>())
    sources[place] = x.numel() + i++ % values.numel();
  const Tensor both = concat({flatten(x), flatten(values)});
  check_same_with_gradients(put(x, subscripts, values),
                            reshape(index_select(both, 0, from_vector(sources)), shape),
                            {x, values});
}

}  // namespace

TEST_CASE("random subscripts read and put the elements that a naive loop finds") {
  std::mt19937 random(1);
  for (int trial = 0; trial < 2000; ++trial) {
    INFO("trial " << trial);
    check_random_subscripts(random);
  }
}

TEST_CASE("integers and slices give a view, which takes writes") {
  const Tensor x = zeros({2, 3}, DType::i64);
  x[{Slice{}, -1}].assign(7);
  x[0][Slice{0, 2}].assign(integers({{{1, 2}}}));
  x[{1, new_axis, Slice{{}, {}, 2}}] += 1;
  CHECK(x.to_vector<int>() == std::vector{1, 2, 7, 1, 0, 8});
}

TEST_CASE("bad subscripts are refused with the axis and the shape") {
  const Tensor x = zeros({2, 3});
  CHECK(refuses<IndexError>([&] { x[{0, 3}]; }, {"index 3", "axis 1", "[2, 3]"}));
  CHECK(refuses<IndexError>([&] { x[{Slice{}, integers({-4})}]; }, {"index -4", "axis 1"}));
  CHECK(refuses<IndexError>([&] { x[{0, 0, 0}]; }, {"cover 3 axes"}));
  CHECK(refuses<IndexError>([&] { x[{ellipsis, ellipsis}]; }, {"2 ellipses"}));
  CHECK(refuses<ValueError>([&] { x[Slice{.step = 0}]; }, {"step"}));
  CHECK(refuses<DTypeError>([&] { x[zeros({1})]; }, {"float32"}));
  CHECK(refuses<ShapeError>([&] { x[zeros({3}) > 0]; }, {"mask is [3]", "[2]"}));
  CHECK(refuses<ShapeError>([&] { x[{integers({0, 1}), integers({0, 1, 2})}]; }, {"[2]", "[3]"}));
  CHECK(refuses<ShapeError>([&] { put(x, {0}, zeros({2})); }, {"values [2]", "[3]"}));
}

TEST_CASE("a subscript keeps a LoD while it keeps the rows, and ids bring their own") {
  const Tensor x = ragged_variable({{2, 0, 1}}, {4});
  CHECK(x[{Slice{}, 1}].lod() == x.lod());
  CHECK(x[{Slice{}, integers({0, 3})}].lod() == x.lod());
  CHECK(put(x, {x > 0}, 0).lod() == x.lod());
  CHECK(put(x, {integers({1})}, 0).lod() == x.lod());
  CHECK(x[integers({2, 1, 0})].lod().empty());
  CHECK(zeros({5, 2})[sequence_positions(x)].lod() == x.lod());
}

TEST_CASE("subscripts by ids are replayed and batched") {
  const auto pick = [](const Tensor& x, const Tensor& ids) {
    return put(x, {x < 0}, 0)[{ids, Slice{{}, {}, -1}}];
  };
  const auto compiled = compile(pick);
  for (int call = 0; call < 4; ++call) {
    const Tensor x = randn({4, 3});
    const Tensor ids = randint(-4, 4, {5});
    CHECK(same(compiled(x, ids), pick(x, ids)));
  }
  CHECK(compiled.stats().replays == 3);
  CHECK(refuses<IndexError>([&] { compiled(randn({4, 3}), full({5}, 4, DType::i64)); }));

  const Tensor xs = randn({2, 4, 3});
  const Tensor ids = randint(-4, 4, {2, 5});
  CHECK(same(vmap(pick)(xs, ids), stack({pick(xs[0], ids[0]), pick(xs[1], ids[1])})));
}

TEST_CASE("subscripts work on a device", "[device]") {
  check_against_cpu(tested_device(), [] {
    const Tensor x = reshape(arange(24.0), {2, 3, 4});
    const Tensor ids = integers({-1, 0, 0});
    return std::vector{x[x % 5 < 2], x[{ids, Slice{}, ids}], put(x, {ellipsis, ids}, arange(3.0))};
  });
}
