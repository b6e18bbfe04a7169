// Lays the state and the constants out, and puts the file together.
#include <spool/core/graph/attributes.h>
#include <spool/core/parallel.h>
#include <spool/transforms/detail/c/header.h>
#include <spool/transforms/detail/c/loops.h>
#include <spool/transforms/detail/c/text.h>
#include <spool/version.h>

#include <fmt/ranges.h>

#include <set>
#include <unordered_map>

namespace spool::detail::c {
namespace {

using graph::slot_of;

constexpr int64_t line_bytes = 64;  // of a cache

// By the braces that end and begin its lines.
std::string indented(std::string_view lines) {
  std::string text;
  size_t depth = 1;
  for (size_t end = 0; !lines.empty(); lines.remove_prefix(end + 1)) {
    const std::string_view line = lines.substr(0, end = lines.find('\n'));
    if (line.starts_with('}')) --depth;
    text.append(2 * depth, ' ').append(line) += '\n';
    if (line.ends_with('{')) ++depth;
  }
  return text;
}

std::string plus_offset(const std::string& start, int64_t offset) {
  return offset == 0 ? start : fmt::format("{} + {}", start, offset);
}

class HeaderPrinter {
 public:
  HeaderPrinter(const Plan& plan, std::string_view name)
      : plan_(plan), prefix_(identifier(name, "net") + '_'), places_(plan.regions.size()) {
    for (size_t i = 0; i < plan.inputs.size(); ++i)
      add_port(plan.inputs[i], fmt::format("input_{}", i), "const ");
    for (size_t i = 0; i < plan.outputs.size(); ++i)
      add_port(plan.outputs[i], fmt::format("output_{}", i), "");
    for (size_t home = 0; home < plan.regions.size(); ++home) {
      if (plan.regions[home].kind == Kind::state) add_state(home);
    }
    for (const auto& [dtype, count] : plan.temporaries) {
      // They start on a line of the cache, wherever the state lies.
      const int64_t spare =
          count * size_of(dtype) >= 2 * line_bytes ? line_bytes / size_of(dtype) : 0;
      const std::string field = fmt::format("temporaries_{}", suffix_of(dtype));
      add_field(field, dtype, count + spare);
      starts_ += fmt::format("{0}* const {1} = state->{2}{3};\n", type_of(dtype),
                             temporaries_of(dtype), field,
                             spare == 0 ? ""
                                        : fmt::format(" + (0 - (uintptr_t)state->{}) % {} / {}",
                                                      field, line_bytes, size_of(dtype)));
    }
    for (const graph::Step& step : plan.draft.steps) {
      for (const Array& x : step.inputs) {
        if (plan.region_of(x).kind != Kind::constant || x.numel() == 0) continue;
        const auto [first, end] = reach_of(x);
        Place& place = places_[slot_of(x).home];
        place.first = place.end == 0 ? first : std::min(place.first, first);
        place.end = std::max(place.end, end);
      }
    }
  }

  std::string print() {
    std::string run = starts_;
    for (const graph::Step& step : plan_.draft.steps) run += call_of(step);
    for (const std::string& port : unused_) run += fmt::format("(void){};\n", port);
    run += "++state->calls;\nreturn 0;\n";
    if (!plan_.restorations.empty()) run += "failed:\n";
    for (const graph::Step& step : plan_.restorations) run += call_of(step);
    if (!plan_.restorations.empty()) run += "return 1;\n";

    std::string fields;
    for (const auto& [size, line] : fields_) fields += line;
    const std::string code =
        fmt::format(R"({}/* Sets the state to what it was at the time of saving. */
static inline void $init($state* state) {{
  memset(state, 0, sizeof *state);
{}}}

/* The state's tensor of this name, or NULL. `bytes` may be NULL, or else gets its size. */
static inline void* $find($state* state, const char* name, size_t* bytes) {{
  void* found = NULL;
  size_t size = 0;
  if (strcmp(name, "calls") == 0) found = &state->calls, size = sizeof state->calls;
{}  if (bytes) *bytes = size;
  return found;
}}

/* Returns 0, or 1 for an index out of range, and then it has changed nothing. */
static inline int $run($state* state{}) {{
{}}}
)",
                    functions_, indented(inits_), indented(finds_), ports_, indented(run));
    const std::string guard = fmt::format(
        "{}H_{:08X}", prefix_, static_cast<uint32_t>(std::hash<std::string>()(constants_ + code)));
    return named(fmt::format(
               R"(/* Saved by spool {}. It needs no heap, and has no global that changes.
 *
 *   static $state state;
 *   $init(&state);
 *   $run(&state{});
 *
 * Arrays are dense and row-major. An output may lie where an input does.
{} *
 * State: {} bytes. Weights, which are const: {} bytes.
{} */
#ifndef {}
#define {}

#include <math.h>
#include <stdint.h>
#include <string.h>

typedef struct {{
{}  uint64_t calls; /* so far, which steps and random numbers follow */
}} $state;

{})",
               SPOOL_VERSION, port_names_, port_notes_, divide_up(state_bytes_, 8) * 8,
               constant_bytes_, state_notes_, guard, guard, indented(fields),
               runtime_for(code + (constants_.empty() ? "" : "$ALIGNED")))) +
           constants_ + named(code) + "\n#endif\n";
  }

 private:
  // The C name of a region, and the elements of a constant that steps read.
  struct Place {
    std::string name = {};
    int64_t first = 0, end = 0;
  };

  std::string named(std::string_view text) const { return replaced(text, "$", prefix_); }
  static std::string temporaries_of(DType dtype) { return fmt::format("t_{}", suffix_of(dtype)); }

  void add_port(uint32_t home, const std::string& name, std::string_view qualifier) {
    const Region& region = plan_.regions[home];
    places_[home].name = name;
    unused_.insert(name);
    ports_ += fmt::format(", {}{}* {}", qualifier, type_of(region.shown->dtype()), name);
    port_names_ += ", " + name;
    port_notes_ +=
        fmt::format(" *   {}: {} {}{}\n", name, region.shown->dtype(), region.shown->shape(),
                    region.lod.empty() ? "" : fmt::format(", with the LoD {}", region.lod));
  }

  void add_field(const std::string& name, DType dtype, int64_t count) {
    fields_.emplace(size_of(dtype), fmt::format("{} {}[{}];\n", type_of(dtype), name, count));
    state_bytes_ += count * size_of(dtype);
  }

  void add_state(size_t home) {
    const Region& region = plan_.regions[home];
    const Array& values = *region.values;
    const std::string wanted = region.name.empty() ? "tensor" : region.name;
    std::string name = wanted;
    for (int i = 2; !state_names_.insert(name).second; ++i) name = fmt::format("{}.{}", wanted, i);
    const std::string field =
        fmt::format("{}_{}", identifier(name.substr(0, 40), "tensor"), fields_.size());
    places_[home].name = "state->" + field;
    add_field(field, values.dtype(), values.numel());

    const bool is_shown = region.shown && graph::fills_slot(*region.shown);
    state_notes_ += fmt::format(
        " *   {}: {} {}{}\n", string_literal(name), values.dtype(),
        (is_shown ? *region.shown : values).shape(),
        is_shown && !region.shown->is_row_major()
            ? fmt::format(", with the strides {}",
                          Shape(region.shown->strides().begin(), region.shown->strides().end()))
            : "");
    finds_ +=
        fmt::format("if (strcmp(name, {0}) == 0) found = state->{1}, size = sizeof state->{1};\n",
                    string_literal(name), field);
    const std::span bytes(values.bytes(), values.storage().bytes());
    if (std::ranges::any_of(bytes, [](std::byte each) { return each != std::byte(); }))
      inits_ += fmt::format("memcpy(state->{0}, {1}, sizeof state->{0});\n", field,
                            constant_of(values, 0, values.numel(), name));
  }

  // Equal ones are kept once.
  std::string constant_of(const Array& values, int64_t first, int64_t end, std::string_view note) {
    const int64_t width = size_of(values.dtype());
    const std::byte* start = values.bytes() + first * width;
    auto& known = constant_names_[values.dtype()];
    const auto [entry, is_new] = known.try_emplace(
        {reinterpret_cast<const char*>(start), static_cast<size_t>((end - first) * width)},
        fmt::format("{}{}_{}", prefix_, suffix_of(values.dtype()), known.size()));
    if (!is_new) return entry->second;
    constant_bytes_ += (end - first) * width;
    if (!note.empty()) constants_ += fmt::format("/* {} */\n", string_literal(note));
    constants_ += fmt::format("static const {} {}[{}] {}ALIGNED = {{", type_of(values.dtype()),
                              entry->second, end - first, prefix_);
    for (int64_t i = 0; i < end - first; ++i) {
      const std::string number = literal_at(start + i * width, values.dtype());
      constants_.append(i % 6 == 0 ? "\n  " : " ")
          .append(number.starts_with("(-") ? number.substr(1, number.size() - 2) : number) += ',';
    }
    constants_ += "\n};\n\n";
    return entry->second;
  }

  std::string address_of(const Array& x) {
    const Region& region = plan_.region_of(x);
    Place& place = places_[slot_of(x).home];
    const int64_t offset = x.offset() / size_of(x.dtype());
    if (x.numel() == 0) return "NULL";
    if (region.kind == Kind::temporary)
      return plus_offset(temporaries_of(x.dtype()), plan_.offsets[slot_of(x).index] + offset);
    if (place.name.empty())
      place.name = constant_of(*region.values, place.first, place.end, region.name);
    unused_.erase(place.name);
    return plus_offset(place.name, offset - place.first);
  }

  std::string number_of(const Array& x) const {
    const Region& region = plan_.region_of(x);
    return region.kind == Kind::constant && kernels::is_host_number(x)
               ? literal_at(region.values->bytes() + x.offset(), x.dtype())
               : "";
  }

  // Steps with the same loops share a function.
  std::string call_of(const graph::Step& step) {
    const Site& site = *plan_.sites[step.origin];
    const auto next = plan_.next.find(step.origin);
    const std::optional<Loops> loops =
        print_loops(step, next == plan_.next.end() ? step.instruction : next->second,
                    {[&](const Array& x) { return address_of(x); },
                     [&](const Array& x) { return number_of(x); }});
    if (!loops)
      site.refuse(
          "factorises a matrix, which has no small form in C. Do that before saving, or give its "
          "result as an input.");
    std::vector<std::string_view> parameters, arguments;
    for (const auto& [parameter, argument] : loops->parameters)
      parameters.push_back(parameter), arguments.push_back(argument);
    const std::string rest =
        fmt::format("({}) {{\n{}}}\n\n", fmt::join(parameters, ", "), indented(loops->body));
    const auto [entry, is_new] = function_names_.try_emplace(
        rest, fmt::format("$step_{}_{}", function_names_.size(), graph::name_of(step.instruction)));
    if (is_new)
      functions_ += fmt::format("static inline {} {}{}", loops->is_check ? "int" : "void",
                                entry->second, rest);
    const std::string call = fmt::format("{}({})", entry->second, fmt::join(arguments, ", "));
    if (loops->is_check)
      return fmt::format("if ({}) {};\n", call,
                         plan_.restorations.empty() ? "return 1" : "goto failed");
    return fmt::format("{}; /* {}: {} */\n", call, replaced(identifier(site.op, "call"), "_", " "),
                       step.outputs[0].shape());
  }

  const Plan& plan_;
  std::string prefix_;
  std::vector<Place> places_;  // by region
  std::multimap<int64_t, std::string, std::greater<>>
      fields_;  // the widest first, so that there are no gaps
  std::set<std::string> state_names_ = {"calls"}, unused_;
  std::map<DType, std::unordered_map<std::string_view, std::string>> constant_names_;
  std::unordered_map<std::string, std::string> function_names_;
  int64_t state_bytes_ = 8, constant_bytes_ = 0;
  std::string ports_, port_names_, port_notes_, state_notes_, constants_, functions_, starts_,
      inits_, finds_;
};

}  // namespace

std::string print_header(const Plan& plan, std::string_view name) {
  return HeaderPrinter(plan, name).print();
}

}  // namespace spool::detail::c
