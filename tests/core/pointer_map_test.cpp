#include <spool/core/detail/pointer_map.h>

#include <map>
#include <random>

#include "support/testing.h"

TEST_CASE("a table by address agrees with a std::map, however much each filling is like the last") {
  std::mt19937 choices(1);
  const std::vector<char> places(500);
  std::vector<const char*> keys(40, places.data());
  detail::PointerMap<int> table;
  int disagreements = 0;
  for (int round = 0; round < 2000; ++round) {
    keys[choices() % keys.size()] = &places[choices() % places.size()];
    if (round % 3 == 0) std::swap(keys[choices() % keys.size()], keys[choices() % keys.size()]);
    table.clear();
    std::map<const char*, int> expected;
    for (size_t i = 0, count = choices() % keys.size(); i < count; ++i) {
      const int value = static_cast<int>(choices() % 1000);
      disagreements +=
          table.find_or_add(keys[i], value) != expected.emplace(keys[i], value).first->second;
      const char* other = keys[choices() % keys.size()];
      disagreements += (table.find(other) != nullptr) != expected.contains(other);
    }
  }
  CHECK(disagreements == 0);
}
