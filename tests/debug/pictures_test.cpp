// The page and the graph. The tests that need Chromium or Graphviz have CTest entries of their own,
// which are reported as skipped without them.
#include <spool/debug/detail/heat_map.h>

#include <cmath>
#include <cstdlib>

#include "support/testing.h"
#include "support/wrong_operator.h"

namespace {

constexpr const char* hostile_name =
    "</script><img src=x onerror=\"document.title='owned'\"> \\N &lt; {{story}}\n\xff";

Tensor small_pictured_loss() {
  const DebugMode debug;
  const Tensor x = with_lod(randn({5, 3}), Lod::from_lengths({{2, 3}}));
  const Tensor bias = variable({3}, DType::f32).set_name(hostile_name);
  return sum(tanh(x + bias).set_name("hidden"));
}

// Runs a program on a file, and returns what it prints.
std::string output_of_tool(const std::string& program, const std::string& arguments,
                           const TemporaryFolder& folder) {
  REQUIRE(std::system(fmt::format("{} {} >{} 2>{}", program, arguments, folder.path("out"),
                                  folder.path("errors"))
                          .c_str()) == 0);
  return read_file(folder.path("out"));
}

// The page's elements after the keys are pressed, without its scripts.
std::string page_after(std::string html, const std::string& keys) {
  const TemporaryFolder folder;
  html += "<script>for (const key of [" + keys +
          "]) dispatchEvent(new KeyboardEvent('keydown', {key}));"
          "document.querySelectorAll('script').forEach((script) => script.remove());</script>";
  return output_of_tool(
      "chromium",
      fmt::format("--headless --no-sandbox --disable-gpu --disable-background-networking "
                  "--window-size=1200,800 --user-data-dir={} --dump-dom file://{}",
                  folder.path("profile"), folder.write("page.html", html)),
      folder);
}

}  // namespace

TEST_CASE("to_dot draws each op and leaf, and names stay text") {
  const std::string dot = to_dot(small_pictured_loss());
  CHECK(contains(dot,
                 site(R"(n1 [label="Tanh\nhidden [5, 3]\nlod [[0, 2, 5]]\npictures_test.cpp:)")));
  CHECK(contains(dot, R"(n3 -> n2 [label=" 1"])"));
  CHECK(contains(dot, R"(onerror=\"document.title='owned'\"> \\N &amp;lt; {{story}}\\n\\xff [3])"));
  CHECK(refuses<TapeError>([] { to_dot(ones({})); }, {"to_dot", "no tape"}));
}

TEST_CASE("Graphviz draws the graph, and names stay text", "[.dot]") {
  const std::string dot = to_dot(small_pictured_loss());
  const TemporaryFolder folder;
  const std::string svg = output_of_tool("dot", "-Tsvg " + folder.write("tape.dot", dot), folder);
  CHECK(contains(svg, "&lt;/script&gt;&lt;img src=x onerror=&quot;"));
}

TEST_CASE("the page stands alone, and leaves the tape and the gradients as they were") {
  const Tensor x = tensor({1, 2}).set_requires_grad();
  const Tensor y = sum(x * x);
  const std::string html = to_html(y);
  CHECK_FALSE(x.grad().defined());
  y.backward();
  CHECK(same(x.grad(), tensor({2, 4})));
  for (const char* outside : {"src=", "href=", "url(", "https:"})
    CHECK(html.find(outside) == std::string::npos);
  CHECK(to_html(small_pictured_loss()).find("<img") == std::string::npos);
  CHECK(contains(to_html(loss_with_a_wrong_step()), R"("check":"wrong")"));
  CHECK(refuses<FileError>([&] { save_html("/no/such/folder.html", sum(x)); },
                           {"/no/such/folder.html"}));
}

TEST_CASE("a heat map summarises a large tensor without losing a spike, a NaN or a boundary") {
  Tensor x = zeros({1000, 300});
  select(select(x, 0, 999), 0, 299).assign(-7);
  select(select(x, 0, 0), 0, 1).assign(NAN);
  const detail::HeatMap map(with_lod(x, Lod::from_lengths({{2, 1}, {250, 250, 500}})), 16);
  CHECK(map.cells == "nan 0 0 0 0 0 0 0 0 0 0 0 0 0 0 -7");
  CHECK(map.boundaries == std::vector<std::vector<int64_t>>{{2}, {1, 2}});
}

TEST_CASE("in a browser, the arrow keys step through the pass, and names stay text",
          "[.chromium]") {
  const std::string page =
      page_after(to_html(small_pictured_loss()), "'ArrowRight', 'End', 'ArrowLeft'");
  for (const std::string& part : std::vector<std::string>{
           "step 3 of 3", "<h2 class=\"\">Add", site("pictures_test.cpp:"), "da = sum_to(g, a)",
           "over axis 0", "LoD [[0, 2, 5]]", "&lt;/script&gt;&lt;img src=x", "<title>spool"}) {
    CHECK(contains(page, part));
  }
  CHECK(page.find("<img") == std::string::npos);
}

TEST_CASE(
    "a tape of 5,000 nodes makes a page of a few megabytes, of which only the rows in view are "
    "drawn",
    "[.chromium]") {
  const Tensor w = variable({16, 16}, DType::f32);
  Tensor h = randn({16, 16});
  for (int i = 0; i < 2500; ++i) h = tanh(h * w);
  const std::string html = to_html(sum(h));
  CHECK(html.size() < 6'000'000);
  const std::string page = page_after(html, "'End', 'ArrowUp'");
  CHECK(contains(page, "step 5001 of 5001"));
  CHECK(page.size() < 50'000);
}

TEST_CASE("in a browser, the page opens on the wrong Operator", "[.chromium]") {
  const std::string page = page_after(to_html(loss_with_a_wrong_step()), "");
  for (const char* part :
       {"step 3 of 4", "4 of 4 steps checked, 1 wrong", "row current wrong", "is 1.5 times"})
    CHECK(contains(page, part));
}
