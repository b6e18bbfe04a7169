#pragma once

// What the calls of a compiled function have done before, as a tree.

#include <spool/autograd/detail/listener.h>
#include <spool/core/graph/recorder.h>

namespace spool::detail {

inline constexpr uint32_t no_id = UINT32_MAX;

/// One thing that a function did. Within a run of entries, tensors, storages and leaves go by
/// numbers, in the order in which they were met or made.
struct alignas(64) Entry {
  enum class Kind : uint8_t { root, call, storage, launch, end };

  /// An array, with its offset from the start of the first one that was met on its storage.
  struct Placed {
    Array array;  ///< on no storage of its own
    uint32_t storage;
  };

  /// An input that no entry has made or met before.
  struct Newcomer {
    Placed place;
    Lod lod;
    uint32_t leaf;
  };

  struct Result {
    Tensor spare = {};       ///< a placeholder that nothing holds any more
    uint32_t birth = no_id;  ///< if its storage is new: which of those that the call makes
    DType dtype = DType::f32;
    Device device = {};
    uint64_t version = 0;              ///< of a new storage
    std::optional<Placed> place = {};  ///< nothing for an undefined tensor, and for a leaf
    Lod lod = {};
    uint32_t leaf = no_id;
    size_t bytes = 0;
    std::string op = {};    ///< if it is on the tape
    bool is_view = false;   ///< of the first input
    bool was_made = false;  ///< it has had a placeholder before
  };

  /// An instruction of the end's programs, and the entry that its live attributes come from.
  struct Live {
    graph::Instruction* instruction;
    const Entry* source;
    uint64_t offset;  ///< among the blocks that a call draws
  };

  Entry() = default;
  Entry(Kind its_kind, Words its_key) : kind(its_kind), key(std::move(its_key)) {}

  // What follow() reads comes first, and so lies together.
  Entry* likely = nullptr;  ///< the child that was taken last
  /// Of a call that only makes one new tensor of known ones, and has no attributes.
  const void* plain_kind = nullptr;
  TapeState mode = {};
  SmallVector<uint32_t, 4> inputs = {};
  SmallVector<Result, 1> results = {};

  Kind kind = Kind::root;
  Words key = {};  ///< equal keys at one place of the tree mean the same work
  Entry* parent = nullptr;
  uint32_t children = 0;
  /// Of a first entry: the runs in a row that began with it, and left the tree.
  uint32_t misses = 0;

  // The rest of a call.
  std::vector<Newcomer> newcomers = {};
  std::vector<uint32_t> written = {};  ///< storages
  uint32_t moved = no_id;              ///< the base on which it records a write
  uint64_t blocks = 0;                 ///< that it draws
  RandomState random = {};             ///< where they started at the latest run
  Work work = {};

  // A launch, as it was at the latest run.
  struct Launch {
    graph::Step step;  ///< without operands
    std::vector<Placed> operands;
    size_t inputs;
    SmallVector<uint64_t, 4> versions;  ///< of the outputs' storages
    bool is_live;
  };
  std::unique_ptr<Launch> launch = {};

  // An end.
  struct End {
    std::shared_ptr<graph::Recording> recording;
    std::vector<uint32_t> slots;  ///< for each storage
    std::vector<Live> live;
  };
  std::unique_ptr<End> end = {};
};

/// The entries of one function, and the rule for when to add some.
class TraceTree {
 public:
  Entry& root() { return root_; }
  /// The child with this key, or null.
  Entry* find(Entry& parent, const Words& key);
  /// Counts a miss, and says whether to learn what follows from there. That costs as much as ten
  /// plain runs, so it waits for a second sighting, and after a failure ever longer.
  bool should_learn(const Entry& parent, const Words& key);
  /// A run of new entries, of which the last is an end.
  void add(Entry& parent, std::vector<std::unique_ptr<Entry>> entries);
  /// Between calls. A full tree that no longer serves is dropped.
  void after_call(bool has_followed);

 private:
  void index(Entry& entry);

  Entry root_;
  std::vector<std::unique_ptr<Entry>> entries_;
  std::unordered_multimap<uint64_t, Entry*>
      branches_;  // those that have siblings, by place and key
  std::unordered_map<uint64_t, uint64_t> sightings_;
  size_t size_ = 0;  // in entries and instructions
  int attempts_ = 0;
  int64_t misses_ = 0;  // less the hits, since the tree has been full
};

}  // namespace spool::detail
