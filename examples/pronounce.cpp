// Learns to turn English spelling into phonemes. Words of every length share a batch, unpadded.
#include <spool/spool.h>

#include "support/cmudict.h"
#include "support/run.h"

using namespace spool;
using example::Symbols;

namespace {

struct Pronouncer : nn::Module {
  explicit Pronouncer(int64_t phoneme_count) : phonemes(phoneme_count) {}

  int64_t phonemes;
  nn::Embedding& letter = add("letter", nn::Embedding(std::ssize(example::alphabet), 32));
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
    auto [keys, state] = encode(example::ragged(words));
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
  std::string data = example::cmudict_path;
  int epochs = 3;
  example::Run run(
      argc, argv,
      example::CommandLine("Learns English pronunciation, then pronounces the words.", "[WORD]...")
          .option("--data", data,
                  "the CMU pronouncing dictionary, read only as far as --steps needs")
          .option("--epochs", epochs, "passes over the training words", 1));
  std::vector<std::string> asked = run.arguments;
  if (asked.empty()) asked = {"spool", "tensor", "backpropagation"};
  std::vector<Symbols> spellings(asked.size());
  std::ranges::transform(asked, spellings.begin(), example::spell);

  // Every twentieth word is held out, with all its pronunciations.
  const example::Dictionary dictionary =
      example::load_cmudict(data, run.steps() ? size_t{100} * *run.steps() : SIZE_MAX);
  std::vector<Symbols> words, sounds, held_out;
  std::vector<std::vector<Symbols>> answers;
  for (int i = 0; const auto& [word, pronunciations] : dictionary.words) {
    if (i++ % 20 == 0) {
      held_out.push_back(example::spell(word));
      answers.push_back(pronunciations);
    } else {
      words.insert(words.end(), pronunciations.size(), example::spell(word));
      sounds.insert(sounds.end(), pronunciations.begin(), pronunciations.end());
    }
  }
  const Tensor phonemes = example::ragged(sounds);
  const Tensor marks = example::ragged(std::vector(sounds.size(), Symbols{0}));
  nn::DataLoader loader({example::ragged(words), sequence_concat({marks, phonemes}),
                         sequence_concat({phonemes, marks})},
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

  example::Errors errors;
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
  return example::report(error);
}
