#include <spool/core/detail/float16.h>
#include <spool/core/kernels/primitives/terms.h>
#include <spool/transforms/detail/c/text.h>

#include <fmt/ranges.h>

#include <cmath>
#include <map>
#include <set>

namespace spool::detail::c {
namespace {

using kernels::Term;

struct CType {
  DType dtype;
  std::string_view type, suffix;
};
constexpr std::array<CType, 8> c_types = {{{DType::f32, "float", "f32"},
                                           {DType::f64, "double", "f64"},
                                           {DType::i64, "int64_t", "i64"},
                                           {DType::i32, "int32_t", "i32"},
                                           {DType::u8, "uint8_t", "u8"},
                                           {DType::boolean, "uint8_t", "bool"},
                                           {DType::f16, "uint16_t", "f16"},
                                           {DType::bf16, "uint16_t", "bf16"}}};

constexpr std::string_view runtime =
#include <spool_c_runtime.inc>
    ;

constexpr std::string_view word_characters =
    "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";

// Those that start with "$".
std::vector<std::string> own_words_in(std::string_view text) {
  std::vector<std::string> words;
  for (size_t at = text.find('$'); at != std::string_view::npos; at = text.find('$', at + 1))
    words.emplace_back(text.substr(at, text.find_first_not_of(word_characters, at + 1) - at));
  return words;
}

// Each paragraph, once for each dtype and each width of vector that it has a blank for.
std::vector<std::string> runtime_paragraphs() {
  std::vector<std::string> all;
  for (size_t at = 0, end = 0; at < runtime.size(); at = end + 2) {
    end = std::min(runtime.find("\n\n", at), runtime.size() - 1);
    const std::string_view text = runtime.substr(at, end + 1 - at);
    for (const auto& [dtype, type, suffix] :
         std::span(c_types).first(text.find("@N") != std::string::npos ? c_types.size() : 1)) {
      const std::string typed = replaced(replaced(replaced(text, "@N", suffix), "@T", type), "@F",
                                         dtype == DType::f32 ? "f" : "");
      for (const int bytes : {64, 32, 16, 1}) {
        all.push_back(
            replaced(replaced(typed, "@W", std::to_string(bytes)), " @V",
                     bytes == 1 ? "" : fmt::format(" __attribute__((vector_size({})))", bytes)));
        if (text.find("@W") == std::string::npos) break;
      }
    }
  }
  return all;
}

class FormulaPrinter {
 public:
  FormulaPrinter(const std::vector<std::string>& inputs, DType dtype, std::string& before)
      : inputs_(inputs), dtype_(is_floating(dtype) ? dtype : DType::i64), before_(before) {}

  void count_uses(const Term& term) {
    if (uses_[&term]++ > 0) return;
    for (const Term* argument : term.arguments) count_uses(*argument);
  }

  // A part that is used again gets a name.
  std::string print(const Term& term) {
    if (term.word == "input") return inputs_.at(static_cast<size_t>(term.number));
    if (term.word == "number") return literal(term.number, dtype_);
    if (uses_[&term] == 1 || is_comparison(term)) return spell_out(term);
    if (!names_.contains(&term)) {
      const std::string value = spell_out(term), name = fmt::format("v{}", names_.size());
      before_ += fmt::format("const {} {} = {};\n", type_of(dtype_), name, value);
      names_.emplace(&term, name);
    }
    return names_.at(&term);
  }

  static bool is_comparison(const Term& term) {
    return term.word == ">" || term.word.ends_with('=');
  }

 private:
  std::string spell_out(const Term& term) {
    static const std::set<std::string_view> in_math_h = {
        "acos", "asin",  "atan",   "atan2", "ceil", "copysign", "cos",
        "erf",  "erfc",  "lgamma", "expm1", "fabs", "floor",    "fmod",
        "log",  "log10", "log1p",  "log2",  "rint", "sin",      "sqrt"};
    std::vector<std::string> x;
    for (const Term* argument : term.arguments) x.push_back(print(*argument));
    if (term.word == "negate") return fmt::format("(-{})", x[0]);
    if (term.word.size() <= 2 && x.size() == 2)
      return fmt::format("({} {} {})", x[0], term.word, x[1]);
    if (in_math_h.contains(term.word))
      return fmt::format("{}{}({})", term.word, dtype_ == DType::f32 ? "f" : "",
                         fmt::join(x, ", "));
    return fmt::format("${}_{}({})", term.word == "?" ? "choose" : term.word, suffix_of(dtype_),
                       fmt::join(x, ", "));
  }

  const std::vector<std::string>& inputs_;
  DType dtype_;
  std::string& before_;
  std::map<const Term*, int> uses_;
  std::map<const Term*, std::string> names_;
};

}  // namespace

std::string_view type_of(DType dtype) {
  return std::ranges::find(c_types, dtype, &CType::dtype)->type;
}
std::string_view suffix_of(DType dtype) {
  return std::ranges::find(c_types, dtype, &CType::dtype)->suffix;
}

std::string literal(Scalar value, DType dtype) {
  if (!is_floating(dtype)) {
    const auto whole = value.to<int64_t>();
    return whole == INT64_MIN ? "INT64_MIN"
                              : fmt::format(fmt::runtime(whole < 0 ? "({})" : "{}"), whole);
  }
  const double real = dtype == DType::f32 ? value.to<float>() : value.to<double>();
  std::string text = dtype == DType::f32 ? fmt::to_string(value.to<float>()) : fmt::to_string(real);
  if (!std::isfinite(real)) {
    text = fmt::format("{}({}){}", real < 0 ? "-" : "", type_of(dtype),
                       std::isnan(real) ? "NAN" : "INFINITY");
  } else {
    if (text.find_first_of(".e") == std::string::npos) text += ".0";
    if (dtype == DType::f32) text += 'f';
  }
  return text.starts_with('-') ? "(" + text + ")" : text;
}

std::string literal_at(const std::byte* element, DType dtype) {
  if (is_16_bit(dtype)) return fmt::to_string(*reinterpret_cast<const uint16_t*>(element));
  return dispatch(dtype,
                  [&]<class T>() { return literal(*reinterpret_cast<const T*>(element), dtype); });
}

std::string converted(const std::string& value, DType from, DType to) {
  if (from == to) return value;
  if (is_16_bit(from)) return fmt::format("$from_{}({})", suffix_of(from), value);
  if (is_16_bit(to)) return fmt::format("$to_{}({})", suffix_of(to), value);
  if (to == DType::boolean) return fmt::format("(uint8_t)({} != 0)", value);
  if (is_floating(from) && !is_floating(to))
    return fmt::format("({})$truncated_{}({})", type_of(to), suffix_of(from), value);
  return fmt::format("({}){}", type_of(to), value);
}

std::string identifier(std::string_view text, std::string_view otherwise) {
  std::string word;
  for (const char each : text) {
    const bool is_plain = each != '_' && word_characters.find(each) != std::string_view::npos;
    if (is_plain || (!word.empty() && word.back() != '_')) word += is_plain ? each : '_';
  }
  if (word.ends_with('_')) word.pop_back();
  if (word.empty()) return std::string(otherwise);
  return word[0] <= '9' ? fmt::format("{}_{}", otherwise, word) : word;
}

std::string string_literal(std::string_view text) {
  std::string all = "\"";
  for (const char each : text) {
    const bool is_plain = word_characters.find(each) != std::string_view::npos ||
                          std::string_view(" .,:+-=()[]'").find(each) != std::string_view::npos;
    all +=
        is_plain ? std::string(1, each) : fmt::format("\\{:03o}", static_cast<unsigned char>(each));
  }
  return all + '"';
}

std::string print_formula(kernels::Formula formula, const std::vector<std::string>& inputs,
                          DType dtype, DType result, std::string& before) {
  const Term& term = *kernels::terms_of(formula, dtype).result;
  std::vector<std::string> wide = inputs;
  for (std::string& input : wide)
    input = is_floating(dtype) ? input : fmt::format("$wide({})", input);
  FormulaPrinter printer(wide, dtype, before);
  printer.count_uses(term);
  const std::string text = printer.print(term);
  return FormulaPrinter::is_comparison(term)
             ? "(uint8_t)" + text
             : converted(text, is_floating(dtype) ? dtype : DType::i64, result);
}

// A paragraph defines the first of its own words, and uses only those of the paragraphs above it.
// Of two that define the same, the later one counts.
std::string runtime_for(std::string_view code) {
  const std::vector<std::string> words = own_words_in(code), paragraphs = runtime_paragraphs();
  std::set<std::string> wanted(words.begin(), words.end());
  std::string text;
  for (size_t i = paragraphs.size(); i-- > 0;) {
    const std::vector<std::string> used = own_words_in(paragraphs[i]);
    if (used.empty() || !wanted.contains(used[0])) continue;
    wanted.insert(used.begin(), used.end());
    wanted.erase(used[0]);
    text.insert(0, paragraphs[i] + '\n');
  }
  return text;
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string all;
  for (size_t at = 0; (at = text.find(from)) != std::string_view::npos;
       text.remove_prefix(at + from.size()))
    all.append(text.substr(0, at)).append(to);
  return all.append(text);
}

}  // namespace spool::detail::c
