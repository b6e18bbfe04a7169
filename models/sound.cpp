#include <spool/core/system/detail/atomic_file.h>
#include <spool/io/detail/input_file.h>
#include <spool/models/sound.h>
#include <spool/ops/ops.h>

#include <sndfile.h>

#include <memory>
#include <sstream>

namespace spool::models {
namespace {

using SoundFile = std::unique_ptr<SNDFILE, int (*)(SNDFILE*)>;

// libsndfile shortens a chunk of samples that overhangs the file, and says so only in its log. A
// writer that could not go back leaves a length near 2^31 or 2^32 there, which is no fault.
bool is_cut_short(SNDFILE* sound) {
  std::string log(1 << 14, '\0');
  log.resize(sf_command(sound, SFC_GET_LOG_INFO, log.data(), static_cast<int>(log.size())));
  std::istringstream lines(log);
  for (std::string line; std::getline(lines, line);) {
    std::string chunk, colon, word;
    int64_t claimed = 0;
    std::istringstream(line) >> chunk >> colon >> claimed >> word;
    if ((chunk == "data" || chunk == "SSND") && word == "(should" && claimed > 0 &&
        claimed < 0x7fff0000)
      return true;
  }
  return false;
}

int sound_format(const std::filesystem::path& path) {
  std::string ending = path.extension();
  for (char& c : ending) c = static_cast<char>(c | 0x20);
  if (ending == ".wav") return SF_FORMAT_WAV | SF_FORMAT_FLOAT;
  if (ending == ".flac") return SF_FORMAT_FLAC | SF_FORMAT_PCM_24;
  if (ending == ".ogg") return SF_FORMAT_OGG | SF_FORMAT_VORBIS;
  throw ValueError("save_sound: cannot write {:?}: the name must end in .wav, .flac or .ogg",
                   path.string());
}

}  // namespace

Sound load_sound(const std::filesystem::path& path) try {
  const detail::InputFile file("load_sound", path);
  SF_INFO info{};
  const SoundFile sound(sf_open_fd(file.descriptor().duplicate(), SFM_READ, &info, SF_TRUE),
                        sf_close);
  if (!sound)
    file.refuse_format(fmt::format("this is no sound that can be read: {}", sf_strerror(nullptr)));
  if (is_cut_short(sound.get())) file.refuse("the file is cut short");
  const int64_t most = max_sound_samples / info.channels;
  const bool is_counted = info.frames != SF_COUNT_MAX;
  if (is_counted && info.frames > most)
    file.refuse("it has {} frames, and the limit is {}", info.frames, most);

  // A piece at a time, so that memory follows what is there and not what the header says.
  std::vector<float> samples;
  int64_t frames = 0;
  for (int64_t count = 1; count > 0; frames += count) {
    constexpr int64_t piece = 4096;
    if (frames > most) file.refuse("it has more frames than the limit, {}", most);
    samples.resize((frames + piece) * info.channels);
    count = sf_readf_float(sound.get(), &samples[frames * info.channels], piece);
    if (sf_error(sound.get()) != SF_ERR_NO_ERROR)
      file.refuse("the file is corrupt: {}", sf_strerror(sound.get()));
  }
  // An MP3 only estimates its length, and an Ogg has it on its last page.
  const int container = info.format & SF_FORMAT_TYPEMASK;
  if (is_counted ? frames < info.frames && container != SF_FORMAT_MPEG : container == SF_FORMAT_OGG)
    file.refuse("the file is cut short after {} frames", frames);
  samples.resize(frames * info.channels);
  return {contiguous(transpose(from_vector(samples, {frames, info.channels}))), info.samplerate};
} catch (const std::bad_alloc&) {
  detail::refuse_for_memory("load_sound");
}

void save_sound(const std::filesystem::path& path, const Sound& sound) {
  const int format = sound_format(path);
  const bool is_wav = (format & SF_FORMAT_TYPEMASK) == SF_FORMAT_WAV;
  const Tensor x =
      sound.samples.rank() == 1 ? expand_dims(sound.samples.detach(), 0) : sound.samples.detach();
  if (!is_floating(x.dtype()))
    throw DTypeError("save_sound: the samples are {}, not floating", x.dtype());
  constexpr int64_t most_in_wav = (int64_t{1} << 30) - 4096;  // it counts its bytes in 32 bits
  if (x.rank() != 2 || x.size(0) < 1 || x.size(0) > 255 || (is_wav && x.numel() > most_in_wav)) {
    throw ShapeError(
        "save_sound: the samples are {}; they must be [channels, frames], with 1 to 255 channels, "
        "and for a WAV below 4 GiB",
        sound.samples.shape());
  }
  if (sound.sample_rate < 1 || sound.sample_rate > INT32_MAX)
    throw ValueError("save_sound: the sample rate is {}", sound.sample_rate);
  if (!all(is_wav ? isfinite(x) : abs(x) <= 1).item<bool>())
    throw ValueError("save_sound: cannot write {:?}: a sample is {}", path.string(),
                     is_wav ? "not finite" : "not between -1 and 1");

  detail::AtomicFile file("save_sound", path);
  const auto refuse = [&](SNDFILE* cause) {
    throw FileError("save_sound: cannot write {:?}: {}", path.string(), sf_strerror(cause));
  };
  SF_INFO info = {0, static_cast<int>(sound.sample_rate), static_cast<int>(x.size(0)), format, 0,
                  0};
  SoundFile out(sf_open_fd(file.descriptor().duplicate(), SFM_WRITE, &info, SF_TRUE), sf_close);
  if (!out) refuse(nullptr);
  sf_command(out.get(), SFC_SET_CLIPPING, nullptr, SF_TRUE);
  if (x.size(1) == 0)
    sf_command(out.get(), SFC_UPDATE_HEADER_NOW, nullptr, 0);  // or a FLAC has none
  for (const Tensor& piece : split(x, 4096, 1)) {
    if (sf_writef_float(out.get(), transpose(piece).to_vector<float>().data(), piece.size(1)) !=
        piece.size(1))
      refuse(out.get());
  }
  if (sf_close(out.release()) != 0) refuse(nullptr);
  file.commit();
}

}  // namespace spool::models
