#include <cmath>

#include "support/testing.h"

namespace {

using Labels = std::vector<std::string>;

CsvTable csv_of(const std::string& text, const CsvOptions& options = {}) {
  const TemporaryFolder folder;
  return load_csv(folder.write("table.csv", text), options);
}

bool csv_refused(const std::string& text, Labels parts, const CsvOptions& options = {}) {
  parts.emplace_back("table.csv");
  return refuses<FileError>([&] { csv_of(text, options); }, parts);
}

bool csv_gives(const std::string& text, const NestedList& values, const CsvOptions& options = {}) {
  return same(csv_of(text, options).features, tensor(values, options.dtype));
}

}  // namespace

TEST_CASE("a CSV file gives the same table however it was saved") {
  const std::string text = GENERATE(
      as<std::string>(), "x,n,pet\n-1.5,1200,dog\n0.25,3,cat\n",
      "\uFEFFx,n,pet\r\n-1.5,1200,dog\r\n0.25,3,cat", "x,n,pet\r-1.5,1200,dog\r0.25,3,cat\r",
      "x , n, pet\n\n \n \"-1.5\", \"1,200\",\" dog\u00A0\"\n,,\n.25,+3.0,cat\n\n",
      "x\tn\tpet\n\u22121.5\t1.2e3\tdog\n0.25\t3\tcat\n", "x;n;pet\n-1,5;1.200;dog\n0,25;3;cat\n",
      "sep=;\nx;n;pet;\n-1,5;1\u00A0200;dog;\n0,25;3;cat;\n",
      "Pets, 2024\n\nx,n,pet\n-1.5,1200,dog,\n0.25,3,cat\n",
      "Pets,,\nx,n,pet\n-1.5,1200,dog\n0.25,3,cat\n", ",x,n,pet\n0,-1.5,1200,dog\n1,0.25,3,cat\n");
  CAPTURE(text);
  const CsvTable table = csv_of(text, {.target = "Pet"});
  CHECK(same(table.features, tensor({{-1.5, 1200}, {0.25, 3}})));
  CHECK(same(table.target, tensor({1, 0}, DType::i64)));
  CHECK(table.columns == CsvColumns{{{"x"}, {"n"}}, CsvColumn{"pet", {"cat", "dog"}}});
}

TEST_CASE("CSV columns are chosen by name or place") {
  const std::string text = "a,b,c\n1,10,5\n3,2,6\n";
  CHECK(csv_gives(text, {{5, 1}, {6, 3}}, {.features = {"c", "column 1"}}));
  CHECK(csv_gives(text, {{1, 1}, {3, 0}}, {.ignore = {"c"}, .text = {"b"}}));
  CHECK(same(csv_of(text, {.target = "b"}).target, tensor({10, 2})));
  CHECK(csv_refused(text, {"no column \"d\"", "\"a\", \"b\", \"c\""}, {.target = "d"}));
  CHECK(refuses<ValueError>([&] { csv_of(text, {.target = "a", .features = {"a"}}); }));
  CHECK(csv_refused("a,a\n1,2\n", {"columns 1 and 2", "names"}));
  CHECK(csv_gives("a,a\n1,2\n", {{1, 2}}, {.names = {"a", "b"}}));
}

TEST_CASE("new CSV rows get another table's columns and classes") {
  const CsvColumns columns = csv_of("x,town,y\n1,Rome,no\n2,Oslo,yes\n", {.target = "y"}).columns;
  CHECK(csv_gives("note,Town,x\nhi,Rome,7\n", {{7, 1}}, {.like = columns}));
  CHECK_FALSE(csv_of("x,town,y\n7,Rome,\n", {.like = columns}).target.defined());
  CHECK(csv_of("x,town,y\n7,Rome,yes\n", {.like = columns}).target.item<int>() == 1);
  CHECK(csv_refused("x,town\n7,Bern\n", {"line 2", "\"Bern\"", "unseen"}, {.like = columns}));
  CHECK(csv_gives("x,town\n7,Bern\n", {{7, NAN}}, {.like = columns, .unseen = CsvGap::nan}));
  CHECK(csv_refused("x,town\nabc,Rome\n", {"\"abc\" is no number"}, {.like = columns}));
}

TEST_CASE("gaps in a CSV file are refused, NaN or skipped") {
  const std::string text = "x,y\n,a\nn/a,b\n3,\n4,b\n";
  CHECK(csv_refused(text, {"line 2, column \"x\"", "missing"}));
  const CsvTable kept = csv_of(text, {.target = "y", .missing = CsvGap::nan});
  CHECK(same(kept.features, tensor({{NAN}, {NAN}, {3}, {4}})));
  CHECK(same(kept.target, tensor({0, 1, -100, 1}, DType::i64)));
  const CsvTable skipped = csv_of(text, {.missing = CsvGap::skip_row});
  CHECK(same(skipped.features, tensor({{4, 1}})));
  CHECK(skipped.lines == std::vector<int64_t>{5});
}

TEST_CASE("quotes in a CSV file keep cells whole, and lines are counted through them") {
  const CsvTable table = csv_of("s,x\n\"a,\n\"\"b\"\"\",1\nnail 5\" long,2\n");
  CHECK(table.columns.features[0].classes == Labels{"a,\n\"b\"", "nail 5\" long"});
  CHECK(table.lines == std::vector<int64_t>{2, 4});
  CHECK(csv_refused("s,x\n\"a,1\nb,2\n", {"line 2", "never closed"}));
  CHECK(csv_refused("s,x\nc,0\n\"a\" b,1\n", {"line 3", "closing quote"}));
}

TEST_CASE("an ambiguous CSV file names the option that settles it") {
  CHECK(csv_refused("a;b\n1.234;5\n", {"line 2, column \"a\"", "1234", "decimal"}));
  CHECK(csv_gives("a;b\n1.234;5\n", {{1234, 5}}, {.decimal = ','}));
  CHECK(csv_gives("a,b\n1.125,5\n", {{1.125, 5}}));
  CHECK(csv_refused("a,b\n\"1,234\",5\n", {"decimal"}));
  CHECK(csv_refused("1,2\n3,4\n", {"line 1", "header_line"}));
  CHECK(csv_gives("1,2\n3,4\n", {{1, 2}, {3, 4}}, {.header_line = 0}));
  CHECK(csv_gives("1,2\n3,4\n", {{3, 4}}, {.header_line = 1}));
  CHECK(csv_refused("red,yes\nblue,yes\n", {"header_line"}));
  CHECK(csv_refused("a b\n1 2\n", {"separator"}));
  CHECK(csv_gives("a b\n1 2\n", {{1, 2}}, {.separator = ' '}));
  CHECK(csv_refused("id\n16777217\n", {"line 2", "dtype"}));
  CHECK(csv_gives("id\n16777217\n", {{16777217}}, {.dtype = DType::f64}));
  CHECK(csv_refused("id\n9007199254740993\n", {"would change"}, {.dtype = DType::f64}));

  const std::string sums = "a,b\n1,5\n2,5\n4,5\n7,15\n";
  CHECK(csv_refused(sums, {"line 5", "totals", "skip_lines"}));
  CHECK(csv_of(sums, {.skip_lines = {5}}).lines.size() == 3);
  CHECK(csv_of(sums, {.last_line = 5}).lines.size() == 4);
  CHECK(csv_refused("s,x\na,1\nb,2\nTotal:,3\n", {"line 4", "totals"}));
}

TEST_CASE("a CSV cell is never misread") {
  CHECK(csv_refused("a,b\n1,2\n3\n", {"line 3 has 1 cell"}));
  CHECK(csv_refused("a,b\n1,2\n3,5,4\n6,7\n", {"line 3 has 3 cells"}));
  CHECK(csv_refused("x\n1\noops\n3\n", {"line 3, column \"x\"", "\"oops\"", "missing_words"}));
  CHECK(csv_refused("x;y\n1.5;1\n2,5;1\n", {"another decimal mark"}));
  CHECK(csv_refused("x\n$5\n$7\n", {"unit or a symbol"}));
  CHECK(csv_refused("x\n5 kg\n7 kg\n", {"unit or a symbol"}));
  CHECK(csv_refused("x\n1e39\n", {"out of the range"}));
  CHECK(csv_refused("d\n02/01/2024\n30/11/2023\n", {"is a date"}));
  CHECK(csv_gives("d\n2024-01-02\n2023-11-30\n", {{1}, {0}}));
  CHECK(csv_refused("s\ncat\nCat.\n", {"line 3", "line 2", "text"}));
  CHECK(csv_gives("s\na\nA\n", {{1}, {0}}, {.text = {"s"}}));
  CHECK(csv_gives("s\nTRUE\nfalse\nTrue\n", {{1}, {0}, {1}}));
  CHECK(csv_refused("a,b\n1,2\na,b\n", {"line 3 repeats the header"}));
}

TEST_CASE("a file that holds no CSV table is refused") {
  CHECK(csv_refused("", {"no rows"}));
  CHECK(csv_refused("a,b\n", {"no rows below the header"}));
  CHECK(csv_refused(std::string("a\0,\0b\0", 6), {"UTF-8"}));
  CHECK(csv_refused(std::string(1'000'000, ',') + "\n", {"limit"}));
  CHECK(refuses<FileError>([] { load_csv("nowhere.csv"); }, {"nowhere.csv"}));
}

TEST_CASE("dates and times in a CSV file are numbered in the order of time") {
  const Labels times = GENERATE(
      Labels{"2024-9-30", "2024-10-1", "2024-10-12"}, Labels{"2024/1/2", "2024-01-03", "2024.1.10"},
      Labels{"2024-Feb-01", "2024-Apr-01", "2024-Dec-01"}, Labels{"9:05", "10:00", "10:30"},
      Labels{"2024-01-02 9:00:01.25", "2024-01-02 9:00:01.5", "2024-01-02 10:00:00.0"},
      Labels{"2024-01-02 12:30 AM", "2024-01-02 11:00 AM", "2024-01-02 01:00 PM"});
  const CsvTable table =
      csv_of(fmt::format("when,x\n{},1\n{},1\n{},1\n", times[2], times[0], times[1]));
  CHECK(table.columns.features[0].classes == times);
  CHECK(same(select(table.features, 1, 0), tensor({2, 0, 1})));
}

TEST_CASE("a CSV column of many labels gives each its own class") {
  std::string text = "id,x\n";
  for (int i = 0; i < 3000; ++i) text += fmt::format("p{:04},1\n", i * 7 % 1000);
  const CsvTable table = csv_of(text, {.target = "id"});
  CHECK(table.columns.target->classes.size() == 1000);
  const std::vector<int> classes = table.target.to_vector<int>();
  for (int i = 0; i < 3000; ++i) REQUIRE(classes[i] == i * 7 % 1000);
}

TEST_CASE("a label is one label however its accents are stored") {
  const CsvTable table = csv_of("s\ncafe\u0301\n\u1112\u1161\ncaf\u00E9\n\uD558\ncaf\u00E8\n");
  CHECK(table.columns.features[0].classes == Labels{"caf\u00E8", "caf\u00E9", "\uD558"});
  CHECK(same(table.features, tensor({{1}, {2}, {1}, {2}, {0}})));
  CHECK(csv_gives("s\ncafe\u0300\n", {{0}}, {.like = table.columns}));
}
