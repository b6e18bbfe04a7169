#pragma once

#include <spool/models.h>

#include <cstdlib>
#include <set>

#include "support/testing.h"

namespace testing {

inline const std::filesystem::path tiny_models = SPOOL_TESTS_DIR "/fixtures/models";

/// Whether scripts/check-models.sh has put published models in the place of the tiny ones.
inline bool checks_published() { return std::getenv("SPOOL_RECORDED_MODELS") != nullptr; }

/// The folders that have this file of record_models.py's.
inline std::set<std::filesystem::path> folders_with(
    const std::string& file, const std::filesystem::path& usual = tiny_models) {
  std::set<std::filesystem::path> folders;
  const char* other = std::getenv("SPOOL_RECORDED_MODELS");
  for (const auto& entry : std::filesystem::directory_iterator(other ? other : usual)) {
    if (exists(entry.path() / file)) folders.insert(entry.path());
  }
  CHECK((other || !folders.empty()));
  return folders;
}

/// A copy of a tiny model, in which one piece of one file is replaced.
inline std::string edited_copy(const TemporaryFolder& folder, const std::string& model,
                               const std::string& file, const std::string& old,
                               const std::string& replacement) {
  std::filesystem::remove_all(folder.path(model));
  std::filesystem::copy(tiny_models / model, folder.path(model));
  std::string text = read_file(tiny_models / model / file);
  REQUIRE(contains(text, old));
  std::filesystem::remove(folder.path(model + "/" + file));
  folder.write(model + "/" + file, text.replace(text.find(old), old.size(), replacement));
  return folder.path(model);
}

}  // namespace testing
