// Attention and rotary positions.
#include <spool/onnx/detail/import/rules.h>

namespace spool::detail::onnx::importing {
namespace {

// [batch, heads, length, features], from that or from [batch, length, heads * features].
Tensor by_heads(const Tensor& x, int64_t heads) {
  require_rank("the input", x, 3, 4);
  return x.rank() == 4 ? x : transpose(unflatten(x, 2, {heads, -1}), 1, 2);
}

Tensor laid_like(const Tensor& heads, const Tensor& x) {
  return x.rank() == 4 ? heads : flatten(transpose(heads, 1, 2), 2);
}

Action attention_rule(Binding& node) {
  const int64_t query_heads = node.integer("q_num_heads", 0, 1);
  const int64_t key_heads = node.integer("kv_num_heads", 0, 1);
  const bool is_causal = node.flag("is_causal");
  const auto scale = node.has("scale") ? std::optional(node.real("scale", 1)) : std::nullopt;
  if (node.real("softcap", 0) != 0) node.refuse("with a softcap");
  if (node.has_output(3)) node.refuse("with its scores as an output");
  if (node.has_input(6)) node.refuse("with nonpad_kv_seqlen");
  node.pass_over("qk_matmul_output_mode");
  node.pass_over("softmax_precision");
  return [=](const Arguments& in) -> Results {
    const auto after_past = [&](size_t now, size_t past) {
      const Tensor x = by_heads(in[now], key_heads);
      return in.has(past) ? concat({in[past], x}, 2) : x;
    };
    const Tensor q = by_heads(in[0], query_heads), k = after_past(1, 4), v = after_past(2, 5);
    AttentionOptions options = {.scale = scale};
    if (in.has(3)) {
      const int64_t short_by = std::max<int64_t>(k.size(2) - in[3].size(-1), 0);
      (in.dtype(3) == DType::boolean ? options.mask : options.bias) =
          pad(in[3], -1, 0, short_by, lowest(in.dtype(3)));
    }
    if (is_causal) {
      const Tensor all = ones({q.size(2), k.size(2)}, DType::boolean);
      const Tensor earlier = tril(all, in.has(4) ? in[4].size(2) : 0);
      options.mask = options.mask.defined() ? options.mask & earlier : earlier;
    }
    return {laid_like(attention(q, k, v, options), in[0]), k, v};
  };
}

Action rotary_embedding(Binding& node) {
  node.mark(Use::statistic, {1, 2});
  const int64_t heads = node.integer("num_heads", 0, 0);
  const int64_t turned = node.integer("rotary_embedding_dim", 0, 0);
  return [=, interleaved = node.flag("interleaved")](const Arguments& in) {
    const Tensor x = by_heads(in[0], heads);
    const int64_t width = turned > 0 ? turned : x.size(-1);
    const auto at_positions = [&](const Tensor& table) {
      const Tensor rows = in.has(3) ? embedding(table, in[3]) : table;
      return expand_dims(slice(rows, -1, 0, width / 2), 1);
    };
    const Tensor cosine = at_positions(in[1]), sine = at_positions(in[2]);
    const int axis = interleaved ? -1 : -2;
    const Tensor pairs =
        unflatten(slice(x, -1, 0, width), -1, interleaved ? Shape{-1, 2} : Shape{2, -1});
    const Tensor a = select(pairs, axis, 0), b = select(pairs, axis, 1);
    const Tensor y = flatten(stack({cosine * a - sine * b, sine * a + cosine * b}, axis), -2);
    return laid_like(concat({y, slice(x, -1, width, x.size(-1))}, -1), in[0]);
  };
}

}  // namespace

Entries attention_entries() {
  return {
      {"Attention",
       {3, 7, 4},
       attention_rule,
       "`softcap`, `nonpad_kv_seqlen`, and the scores as an output"},
      {"RotaryEmbedding", {3, 4}, rotary_embedding},
  };
}

}  // namespace spool::detail::onnx::importing
