#pragma once

#include <spool/spool.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <numeric>
#include <sstream>
#include <string>
#include <vector>

namespace example {

/// Where Debian's package puts Carnegie Mellon University's pronouncing dictionary.
inline constexpr const char* cmudict_path =
    "/usr/share/pocketsphinx/model/en-us/cmudict-en-us.dict";

/// A word's letters or phonemes, by number.
using Symbols = std::vector<int64_t>;

inline constexpr std::string_view alphabet = "abcdefghijklmnopqrstuvwxyz'";

inline Symbols spell(const std::string& word) {
  Symbols letters;
  for (const unsigned char letter : word) {
    const size_t place = alphabet.find(static_cast<char>(std::tolower(letter)));
    if (place == std::string_view::npos)
      throw spool::ValueError("{:?} has a character other than a to z and the apostrophe", word);
    letters.push_back(static_cast<int64_t>(place));
  }
  return letters;
}

/// An int64 tensor with one sequence for each word.
inline spool::Tensor ragged(const std::vector<Symbols>& words) {
  std::vector<spool::Tensor> sequences;
  sequences.reserve(words.size());
  for (const Symbols& word : words) sequences.push_back(spool::from_vector(word));
  return from_sequences(sequences);
}

struct Dictionary {
  /// Phoneme 0 stands before and after a word.
  std::vector<std::string> phonemes = {"|"};
  /// Each word once, with all its pronunciations.
  std::map<std::string, std::vector<Symbols>> words;

  int64_t number_of(const std::string& phoneme) {
    const int64_t number = std::ranges::find(phonemes, phoneme) - phonemes.begin();
    if (number == std::ssize(phonemes)) phonemes.push_back(phoneme);
    return number;
  }
};

/// Reads at most `limit` words from lines such as "tomato(2) T AH M AA T OW". Words with characters
/// outside the alphabet are left out.
inline Dictionary load_cmudict(const std::string& path, size_t limit) {
  std::ifstream file(path);
  if (!file) {
    throw spool::FileError(
        "there is no {:?}.\nOn Debian or Ubuntu, run: sudo apt-get install pocketsphinx-en-us\n"
        "Elsewhere, get cmudict.dict from https://github.com/cmusphinx/cmudict and pass it with "
        "--data.",
        path);
  }
  Dictionary dictionary;
  for (std::string line; dictionary.words.size() < limit && std::getline(file, line);) {
    std::istringstream fields(line.substr(0, line.find('#')));
    std::string word;
    fields >> word;
    word = word.substr(0, word.find('('));
    if (word.empty() || word.find_first_not_of(alphabet) != std::string::npos) continue;
    Symbols sounds;
    for (std::string phoneme; fields >> phoneme;)  // without a digit for the stress
      sounds.push_back(dictionary.number_of(phoneme.substr(0, phoneme.find_first_of("012"))));
    if (!sounds.empty()) dictionary.words[word].push_back(sounds);
  }
  if (dictionary.words.size() < 2)
    throw spool::FileError("{:?} has too few lines of a word and its phonemes", path);
  return dictionary;
}

/// The fewest insertions, deletions and replacements that turn a into b.
inline size_t edit_distance(const Symbols& a, const Symbols& b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const int64_t symbol : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 0; j < b.size(); ++j) {
      const size_t replaced = diagonal + (symbol == b[j] ? 0 : 1);
      diagonal = row[j + 1];
      row[j + 1] = std::min({replaced, row[j] + 1, row[j + 1] + 1});
    }
  }
  return row.back();
}

/// The usual scores, in which a guess is held against the nearest of a word's pronunciations.
struct Errors {
  void add(const Symbols& guess, const std::vector<Symbols>& right) {
    const auto distance = [&](const Symbols& sounds) { return edit_distance(guess, sounds); };
    const Symbols& nearest = *std::ranges::min_element(right, {}, distance);
    edits += static_cast<double>(distance(nearest));
    phonemes += static_cast<double>(nearest.size());
    wrong_words += guess == nearest ? 0 : 1;
    words += 1;
  }

  double phoneme_percent() const { return 100 * edits / phonemes; }
  double word_percent() const { return 100 * wrong_words / words; }

  double edits = 0, phonemes = 0, wrong_words = 0, words = 0;
};

}  // namespace example
