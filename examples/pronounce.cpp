// Learns to turn English spelling into phonemes. Words of every length share a batch, unpadded.
#include <spool/train.h>

#include <algorithm>
#include <fstream>
#include <map>
#include <numeric>
#include <sstream>
#include <string>
#include <vector>

using namespace spool;

namespace {

// Where Debian's package puts Carnegie Mellon University's pronouncing dictionary.
constexpr const char* cmudict_path = "/usr/share/pocketsphinx/model/en-us/cmudict-en-us.dict";

// A word's letters or phonemes, by number.
using Symbols = std::vector<int64_t>;

constexpr std::string_view alphabet = "abcdefghijklmnopqrstuvwxyz'";

Symbols spell(const std::string& word) {
  Symbols letters;
  for (const unsigned char letter : word) {
    const size_t place = alphabet.find(static_cast<char>(std::tolower(letter)));
    if (place == std::string_view::npos)
      throw ValueError("{:?} has a character other than a to z and the apostrophe", word);
    letters.push_back(static_cast<int64_t>(place));
  }
  return letters;
}

// An int64 tensor with one sequence for each word.
Tensor ragged(const std::vector<Symbols>& words) {
  std::vector<Tensor> sequences;
  sequences.reserve(words.size());
  for (const Symbols& word : words) sequences.push_back(from_vector(word));
  return from_sequences(sequences);
}

struct Dictionary {
  // Phoneme 0 stands before and after a word.
  std::vector<std::string> phonemes = {"|"};
  // Each word once, with all its pronunciations.
  std::map<std::string, std::vector<Symbols>> words;

  int64_t number_of(const std::string& phoneme) {
    const int64_t number = std::ranges::find(phonemes, phoneme) - phonemes.begin();
    if (number == std::ssize(phonemes)) phonemes.push_back(phoneme);
    return number;
  }
};

// Reads at most `limit` words from lines such as "tomato(2) T AH M AA T OW". Words with characters
// outside the alphabet are left out.
Dictionary load_cmudict(const std::string& path, size_t limit) {
  std::ifstream file(path);
  if (!file) {
    throw FileError(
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
    throw FileError("{:?} has too few lines of a word and its phonemes", path);
  return dictionary;
}

// The fewest insertions, deletions and replacements that turn a into b.
size_t edit_distance(const Symbols& a, const Symbols& b) {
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

// The usual scores, in which a guess is held against the nearest of a word's pronunciations.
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

struct Pronouncer : nn::Module {
  explicit Pronouncer(int64_t phoneme_count) : phonemes(phoneme_count) {}

  int64_t phonemes;
  nn::Embedding& letter = add("letter", nn::Embedding(std::ssize(alphabet), 32));
  nn::LSTM& encoder = add("encoder", nn::LSTM(32, 64, {.bidirectional = true}));
  nn::Embedding& phoneme = add("phoneme", nn::Embedding(phonemes, 32));
  nn::LSTM& decoder = add("decoder", nn::LSTM(32, 128));
  nn::Linear& mix = add("mix", nn::Linear(256, 128));
  nn::Linear& out = add("out", nn::Linear(128, phonemes));

  // A key for each letter, and the decoder's first state: both directions' last, side by side.
  nn::RecurrentResult encode(const Tensor& letters) {
    const auto [keys, state] = encoder.run(letter(letters));
    const auto joined = [](const Tensor& both) { return concat(split(both, 1), 2); };
    return {keys, {joined(state.hidden), joined(state.cell)}};
  }

  // Row i of the queries attends to sequence i of the keys, and scores the next phoneme.
  Tensor predict(const Tensor& queries, const Tensor& keys) {
    const Tensor weights = sequence_softmax(sum(sequence_expand(queries, keys) * keys, 1, true));
    const Tensor context = sequence_pool(keys * weights, Pool::sum);
    return out(tanh(mix(concat({queries, context}, 1))));
  }

  // In training the right phonemes so far are given, so all steps are scored at once.
  Tensor logits(const Tensor& letters, const Tensor& so_far) {
    const auto [keys, state] = encode(letters);
    const Tensor queries = decoder.run(phoneme(so_far), state).output;
    return predict(queries, sequence_repeat(keys, queries));
  }

  // Takes the likeliest phoneme at each step, until every word has ended.
  std::vector<Symbols> pronounce(const std::vector<Symbols>& words) {
    const NoGrad no_grad;
    auto [keys, state] = encode(ragged(words));
    std::vector<Symbols> sounds(words.size());
    Tensor last = zeros({words.size()}, DType::i64);
    for (size_t step = 0, going = 1; going > 0; ++step) {
      const auto [queries, next] = decoder.step(phoneme(last), state);
      state = next;
      last = argmax(predict(queries, keys), 1);
      going = 0;
      for (size_t i = 0; const int64_t sound : last.data<int64_t>()) {
        if (sound != 0 && sounds[i].size() == step && step < 2 * words[i].size() + 10) {
          sounds[i].push_back(sound);
          ++going;
        }
        ++i;
      }
    }
    return sounds;
  }
};

}  // namespace

int main(int argc, char** argv) try {
  std::string data = cmudict_path;
  int epochs = 3;
  Run run(argc, argv,
          CommandLine("Learns English pronunciation, then pronounces the words.", "[WORD]...")
              .option("--data", data,
                      "the CMU pronouncing dictionary, read only as far as --steps needs")
              .option("--epochs", epochs, "passes over the training words", 1));
  std::vector<std::string> asked = run.arguments();
  if (asked.empty()) asked = {"spool", "tensor", "backpropagation"};
  std::vector<Symbols> spellings(asked.size());
  std::ranges::transform(asked, spellings.begin(), spell);

  // Every twentieth word is held out, with all its pronunciations.
  const Dictionary dictionary =
      load_cmudict(data, run.steps() ? size_t{100} * *run.steps() : SIZE_MAX);
  std::vector<Symbols> words, sounds, held_out;
  std::vector<std::vector<Symbols>> answers;
  for (int i = 0; const auto& [word, pronunciations] : dictionary.words) {
    if (i++ % 20 == 0) {
      held_out.push_back(spell(word));
      answers.push_back(pronunciations);
    } else {
      words.insert(words.end(), pronunciations.size(), spell(word));
      sounds.insert(sounds.end(), pronunciations.begin(), pronunciations.end());
    }
  }
  const Tensor phonemes = ragged(sounds);
  const Tensor marks = ragged(std::vector(sounds.size(), Symbols{0}));
  nn::DataLoader loader(
      {ragged(words), sequence_concat({marks, phonemes}), sequence_concat({phonemes, marks})},
      {.batch_size = 64, .shuffle = true});

  Pronouncer model(std::ssize(dictionary.phonemes));
  optim::Adam adam(model.parameters(), {.lr = 5e-3});
  run.resume(model, adam, loader, epochs);
  adam.set_schedule(optim::cosine_decay(run.last_step()));
  const auto step =
      run.compile([&](const Tensor& letters, const Tensor& so_far, const Tensor& next) {
        adam.zero_grad();
        const Tensor loss = cross_entropy(model.logits(letters, so_far), next);
        loss.backward();
        adam.step();
        return loss;
      });
  while (!run.done()) {
    for (const auto& [letters, so_far, next] : loader) {
      run.record(step(letters, so_far, next));
      if (run.done()) break;
    }
  }

  Errors errors;
  for (size_t i = 0; const Symbols& guess : model.pronounce(held_out))
    errors.add(guess, answers[i++]);
  fmt::print("on {} held-out words: phoneme error {:.1f}%, word error {:.1f}%\n", held_out.size(),
             errors.phoneme_percent(), errors.word_percent());
  for (size_t i = 0; const Symbols& guess : model.pronounce(spellings)) {
    fmt::print("{}:", asked[i++]);
    for (const int64_t sound : guess) fmt::print(" {}", dictionary.phonemes[sound]);
    fmt::print("\n");
  }
} catch (const std::exception& error) {
  return report_error(error);
}
