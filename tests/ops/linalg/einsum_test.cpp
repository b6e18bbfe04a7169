#include "support/fixtures.h"
#include "support/rows.h"

TEST_CASE("einsum agrees with PyTorch") {
  for (const char* equation :
       {"ij,jk", "ba", "aB,c", "ii", "ijii->ji", "ijji,j->i", "bi,bi->b", "ij,ij->ji", "ij,jk->ik",
        "...ij,...jk", "i...j,j...->...i", "...i->i", ",i->i", "abc,cd->d", "bi,oij,bj->bo",
        "ab,cd,bc,da->", "bhqd,bkhd->bqhk"}) {
    INFO(equation);
    nn::Module no_weights;
    agrees_with_pytorch(no_weights, load_fixture("linalg", equation),
                        [&](const Inputs& in) { return einsum(equation, in); });
  }
}

TEST_CASE("einsum is differentiable twice") {
  CHECK(gradcheck([](const Inputs& in) { return einsum("iij, ...j, i -> ...i", in); },
                  {variable({2, 2, 3}), variable({2, 3}), variable({2})}, {.order = 2}));
}

TEST_CASE("einsum takes empty axes and integers, and promotes") {
  CHECK(same(einsum("ij,jk", {ones({2, 0}), ones({0, 3})}), zeros({2, 3})));
  CHECK(same(einsum("bi,bi->b", {ones({0, 2}), ones({1, 2})}), zeros({0})));
  CHECK(same(einsum("ii", {ones({0, 0})}), tensor(0)));
  const Tensor counts = tensor({1, 2, 3}, DType::i64);
  CHECK(same(einsum("i,i", {counts, counts}), tensor(14, DType::i64)));
  CHECK(same(einsum("i,i", {counts, ones({3}, DType::f64)}), tensor(6, DType::f64)));
}

TEST_CASE("einsum does not build an outer product that it can avoid") {
  const Tensor u = ones({4000});
  const Tensor a = ones({4000, 2});
  const int64_t before = live_bytes();
  reset_peak_memory();
  CHECK(same(einsum("i,j,ik,jk->", {u, u, a, a}), tensor(32e6)));
  CHECK(same(einsum("ik,jk,j->i", {a, a, u}), u * 8000));
  CHECK(same(einsum("i,j->", {u, u}), tensor(16e6)));
  CHECK(memory_use().peak - before < 1 << 20);
}

TEST_CASE("einsum keeps the LoD of rows that stay first") {
  const Tensor w = variable({2, 3});
  keeps_sequences_apart([&](const Tensor& x) { return einsum("oi,ni,nj->no", {w, x, x}); },
                        variable({4, 3}), {w});
  const Tensor x = with_lod(ones({3, 3}), Lod::from_lengths({{1, 2}}));
  const Tensor y = with_lod(x, Lod::from_lengths({{2, 1}}));
  CHECK(einsum("ij->ji", {x}).lod().empty());
  CHECK(einsum("id,jd->ji", {x, y}).lod() == y.lod());
  CHECK(refuses<LodError>([&] { einsum("id,id->i", {x, y}); }, {"einsum"}));
}

TEST_CASE("einsum names what is wrong with an equation") {
  const Tensor a = ones({2, 3});
  CHECK(refuses<ShapeError>([&] { einsum("ij,jk", {a, a}); }, {"j has size 2", "[2, 3]", "but 3"}));
  CHECK(refuses<ShapeError>([&] { einsum("ii", {ones({3, 1})}); }, {"i has size 1", "but 3"}));
  CHECK(refuses<ShapeError>([&] { einsum("...,...", {a, ones({2})}); }, {"under \"...\""}));
  CHECK(refuses<ShapeError>([&] { einsum("i", {a}); }, {"1 labels", "[2, 3]"}));
  CHECK(refuses<ShapeError>([&] { einsum("...ijk", {a}); }, {"3 labels"}));
  CHECK(refuses<ValueError>([&] { einsum("ij,jk", {a}); }, {"2 operands", "are 1"}));
  CHECK(refuses<ValueError>([&] { einsum("", {}); }, {"are 0"}));
  CHECK(refuses<ValueError>([&] { einsum("ij->z", {a}); }, {"z in its result"}));
  CHECK(refuses<ValueError>([&] { einsum("ij->ii", {a}); }, {"repeats i"}));
  for (const char* equation : {"i1", "..i", "...i...", "ij->i->j", "ij->i,j", "i\xff"})
    CHECK(refuses<ValueError>([&] { einsum(equation, {a}); }, {"stray"}));
}
