#include <spool/autograd/observer.h>
#include <spool/autograd/operator.h>
#include <spool/core/kernels/device_clock.h>

#include <algorithm>
#include <mutex>

namespace spool::detail {

// What an Observer and its thread share, so that either may end first.
struct Observer::Link {
  std::recursive_mutex mutex;
  std::atomic<Observer*> observer;
  uint64_t number;
  bool reads_values;
};

namespace {

using Links = SmallVector<std::shared_ptr<Observer::Link>, 4>;

struct ThreadsObservers {
  ~ThreadsObservers() { tape_state().observers = 0; }

  std::vector<std::shared_ptr<Observer::Link>> links;
  uint64_t count = 0;
};

thread_local ThreadsObservers threads_observers;

// The links of those that are watching, the latest first. It drops those that have left.
Links watching_links() {
  auto& links = threads_observers.links;
  std::erase_if(links, [](const auto& link) { return link->observer == nullptr; });
  kernels::device_clock.is_read =
      std::ranges::any_of(links, [](const auto& link) { return !link->reads_values; });
  Links watching;
  for (size_t i = links.size(); i-- > 0;) {
    if (links[i]->number >= tape_state().observers) watching.push_back(links[i]);
  }
  if (watching.empty()) tape_state().observers = 0;
  return watching;
}

}  // namespace

Observer::Observer(bool reads_values) : link_(std::make_shared<Link>()) {
  link_->observer = this;
  link_->number = ++threads_observers.count;
  link_->reads_values = reads_values;
  threads_observers.links.push_back(link_);
  if (tape_state().observers == 0) tape_state().observers = link_->number;
}

Observer::~Observer() { leave(); }

void Observer::leave() {
  const std::scoped_lock lock(link_->mutex);
  link_->observer = nullptr;
}

[[gnu::noinline]] void notify_observers(FunctionRef<void(Observer&)> visit) {
  if (tape_state().observers == 0) return;
  const Links links = watching_links();
  const StateScope quiet({.recording = false});
  for (const auto& link : links) {
    const std::scoped_lock lock(link->mutex);
    if (Observer* observer = link->observer) visit(*observer);
  }
}

[[gnu::noinline]] bool an_observer_reads_values() {
  return std::ranges::any_of(watching_links(), [](const auto& link) { return link->reads_values; });
}

bool an_observer_looks_inside() {
  bool found = false;
  notify_observers([&](const Observer& each) { found |= each.looks_inside(); });
  return found;
}

void Activity::begin(std::string_view name, Phase phase) {
  notify_observers([&](Observer& each) { each.begin(name, phase); });
  begun_ = true;
}

void Activity::begin(Node& node, Phase phase) { begin(node.op().name(), phase); }

void Activity::end() {
  notify_observers([](Observer& each) { each.end(); });
}

}  // namespace spool::detail
