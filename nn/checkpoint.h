#pragma once

#include <spool/core/random.h>
#include <spool/io/safetensors.h>
#include <spool/nn/data/data_loader.h>
#include <spool/ops/shapes/factories.h>

#include <functional>
#include <string>
#include <type_traits>
#include <vector>

namespace spool::detail {
class Saver;
}

namespace spool::mpi {
class DataParallel;
}

namespace spool::nn {

/// A module, an optimizer, or a type of your own whose load_state_dict is all or nothing.
template <class T>
concept Stateful = requires(T& part) { part.load_state_dict(TensorMap(part.state_dict())); };

/// The parts of a training run, saved to one safetensors file and put back from it.
///
///     nn::Checkpoint checkpoint;
///     checkpoint.add("model", net).add("optimizer", adam).add("loader", loader);
///     if (std::filesystem::exists(path)) checkpoint.load(path);
///     ...
///     checkpoint.save(path);
///
/// It refers to its parts, which must outlive it and stay where they are. The current generator is
/// always one of them, under the name "random".
class Checkpoint {
 public:
  /// What save() writes. load() reads this version and all earlier ones.
  static constexpr int format_version = 1;

  Checkpoint();

  /// A name is not empty, has no dot, and is used once.
  template <Stateful T>
    requires(!std::derived_from<T, Batcher>)
  Checkpoint& add(const std::string& name, T& part) {
    return add({name, name + ".", [&part] { return part.state_dict(); },
                [&part](const TensorMap& state) { part.load_state_dict(state); }});
  }
  Checkpoint& add(const std::string& name, Batcher& loader);
  Checkpoint& add(const std::string& name, Generator& generator);
  /// A load writes in place, and needs the same shape and dtype.
  Checkpoint& add(const std::string& name, Tensor& tensor);

  template <class Number>
    requires std::is_arithmetic_v<Number>
  Checkpoint& add(const std::string& name, Number& number) {
    return add_value(
        name,
        [&number] {
          const UseDevice on_cpu{Device()};
          return from_vector(std::vector{number}, {});
        },
        [&number](const Tensor& value) { number = value.item<Number>(); });
  }

  /// Replaces the file in one step: after a crash or a full disk, the old one is whole.
  void save(const std::string& path) const;

  /// Restores every part or none. The FileError lists all that does not fit, a part that only one
  /// side has included.
  void load(const std::string& path);

  /// One part of a file, as a state dict: `net.load_state_dict(Checkpoint::read(path, "model"))`.
  /// A tensor or a number stands under its own name.
  static TensorMap read(const std::string& path, const std::string& name);

 private:
  friend mpi::DataParallel;
  friend detail::Saver;

  using Undo = std::function<void()>;

  struct Part {
    std::string name;
    std::string prefix;  ///< of its keys in the file
    std::function<TensorMap()> state;
    std::function<void(const TensorMap&)> load;
    std::function<Undo()> remember = {};  ///< where loading its old state would not undo a load
  };

  /// All the parts' live state, under its keys in the file.
  TensorMap entries() const;
  /// One that only saves those.
  static Checkpoint of_entries(const TensorMap& entries);
  void write(const std::string& path, Metadata metadata) const;
  Checkpoint& add(Part part);
  Checkpoint& add_value(const std::string& name, const std::function<Tensor()>& get,
                        std::function<void(const Tensor&)> set);
  Checkpoint& add_generator(const std::string& name, const std::function<Generator&()>& generator);

  detail::SmallVector<Part, 1> parts_;
};

}  // namespace spool::nn
