#pragma once

#include <spool/nn/module.h>

#include <cstddef>
#include <iterator>

namespace spool::nn {

/// Modules named "0", "1" and so on, for their owner to call as it likes. They are Ms, or of types
/// derived from M.
///
///     nn::ModuleList<Block>& blocks =
///         add("blocks", nn::ModuleList<Block>(4, [] { return Block(128); }));
///     ...
///     for (Block& block : blocks) x = block(x);
template <std::derived_from<Module> M = Layer>
class ModuleList : public Module {
  template <class Item>
  class Iterator {
   public:
    using value_type = M;
    using difference_type = std::ptrdiff_t;

    Iterator() = default;
    explicit Iterator(M* const* position) : position_(position) {}

    Item& operator*() const { return **position_; }
    Item* operator->() const { return *position_; }
    Iterator& operator++() { return *this = Iterator(position_ + 1); }
    Iterator operator++(int) { return Iterator(position_++); }
    bool operator==(const Iterator&) const = default;

   private:
    M* const* position_ = nullptr;
  };

 public:
  ModuleList() = default;

  /// `count` modules, each from its own call of `make()`.
  template <std::invocable Make>
  ModuleList(int64_t count, Make make) {
    if (count < 0) throw ValueError("ModuleList: the count is {}; it must be at least 0", count);
    for (int64_t i = 0; i < count; ++i) append(make());
  }

  template <std::derived_from<M> Derived>
  Derived& append(Derived module) {
    Derived& added = add(std::to_string(items_.size()), std::move(module));
    items_.push_back(&added);
    return added;
  }

  size_t size() const {
    require_not_moved();
    return items_.size();
  }
  M& operator[](size_t index) { return item(index); }
  const M& operator[](size_t index) const { return item(index); }
  /// The module as its own type. Refuses another type.
  template <std::derived_from<M> Derived>
  Derived& at(size_t index) {
    return child_as<Derived>(index, item(index));
  }
  /// Puts another module in its place, as Sequential::replace does.
  template <std::derived_from<M> Derived>
  Derived& replace(size_t index, Derived module) {
    item(index);
    Derived& added = replace_child(std::to_string(index), std::move(module));
    items_[index] = &added;
    return added;
  }

  Iterator<M> begin() { return Iterator<M>(items_.data()); }
  Iterator<M> end() { return Iterator<M>(items_.data() + size()); }
  Iterator<const M> begin() const { return Iterator<const M>(items_.data()); }
  Iterator<const M> end() const { return Iterator<const M>(items_.data() + size()); }

 private:
  M& item(size_t index) const {
    if (index >= size())
      throw IndexError("ModuleList: there is no module {} among {}", index, size());
    return *items_[index];
  }

  std::vector<M*> items_;
};

}  // namespace spool::nn
