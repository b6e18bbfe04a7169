#pragma once

#include <spool/core/array.h>
#include <spool/core/base/error.h>
#include <spool/core/lod.h>
#include <spool/core/scalar.h>

#include <functional>
#include <iosfwd>
#include <span>
#include <string>
#include <vector>

namespace spool {

struct BackwardOptions;
class Subscripts;
class Tensor;

namespace detail {

class Node;
class Pick;
struct Notes;
struct TensorImpl;

/// Where a gradient goes: to one output of a node, to a leaf, or nowhere.
struct Edge {
  Ref<Node> node;
  Ref<TensorImpl> leaf;
  uint32_t output = 0;

  explicit operator bool() const { return node || leaf; }
};

/// What the handles of one tensor share.
struct TensorImpl final : Counted {
  TensorImpl(Array&& values, Lod&& offsets) : array(std::move(values)), lod(std::move(offsets)) {}
  ~TensorImpl() override {
    if (retains_grad) forget_retained_grad();
  }
  void forget_retained_grad() const;

  // What each op reads lies in the first line of the cache, with the array's storage.
  uint32_t traced_as = 0;  ///< its number among the results of a compiled call, while that runs
  /// The writes that have been recorded on it, and those on its base that its edge has taken up.
  uint32_t writes = 0;
  std::atomic<uint32_t> writes_seen = 0;
  bool has_stub =
      false;  ///< a compiled call has skipped its node, and its edge only stands for one
  bool requires_grad = false;
  bool retains_grad = false;
  bool has_trained = false;  ///< edges may point at it, so it stays a leaf
  bool is_state = false;     ///< it shows a module's parameter or buffer
  bool is_number = false;    ///< an op has made it of a plain operand, so nothing writes to it
  bool is_total = false;     ///< a backward pass has made it to sum gradients in, and alone has it
  Ref<Notes> notes;          ///< a leaf's; a result's are on its node
  Array array;
  Lod lod;
  Edge edge;                 ///< empty for a leaf, which its consumers' edges point at
  Ref<TensorImpl> base;      ///< of a view: the tensor on which its writes are recorded
  Ref<TensorImpl> original;  ///< what it is, while it stands for another tensor
  Pick* pick = nullptr;      ///< where a subscript took this copy from, until that statement ends
};

/// Has the compiled call that is running, if any, go on with a real tape. `action` says why.
void leave_trace(std::string_view action);
/// The same for a tensor that has a stub.
void need_real_edge(const TensorImpl& impl);

/// Gives a view the edge that follows from its base's.
void take_up_history(TensorImpl& view);

/// Comes before a user's own code writes to the elements, which cannot be recorded.
void begin_raw_write(std::string_view op, const Tensor& target);

}  // namespace detail

/// Elements, an optional LoD, and a place on the tape. A Tensor is a handle: copies share all
/// three.
///
/// Ops are free functions. Every member but defined() throws on an undefined tensor.
class Tensor {
 public:
  /// Sees a gradient as soon as it is complete. A defined result replaces it.
  using Hook = std::function<Tensor(const Tensor& grad)>;

  Tensor() = default;
  Tensor(const Tensor&) = default;
  Tensor(Tensor&&) = default;
  ~Tensor() = default;
  /// Binds a named handle anew. Its old tensor, and that one's other handles, do not change.
  Tensor& operator=(const Tensor&) & = default;
  Tensor& operator=(Tensor&&) & = default;
  /// `x[i] = values` writes, as assign() does.
  Tensor operator=(const Tensor& values) &&;
  Tensor operator=(Scalar value) &&;

  bool defined() const { return static_cast<bool>(impl_); }
  /// Whether both are handles of one tensor.
  bool is_same(const Tensor& other) const { return impl_ == other.impl_; }

  const Shape& shape() const& { return array().shape(); }
  Shape shape() const&& { return array().shape(); }
  int64_t size(int axis) const { return shape()[axis]; }
  int rank() const { return array().rank(); }
  int64_t numel() const { return array().numel(); }
  DType dtype() const { return array().dtype(); }
  Device device() const { return array().device(); }
  const Lod& lod() const& { return impl().lod; }
  Lod lod() const&& { return impl().lod; }
  /// The steps between neighbours along each axis, in elements.
  std::vector<int64_t> strides() const;
  /// Whether the elements are dense and row-major, as data() needs them.
  bool is_contiguous() const { return array().is_row_major(); }

  /// NumPy's subscripts, as in `x[2]`, `x[ids]`, `x[x > 0]` and `x[{Slice{}, -1}]`. Subscript has
  /// the rules.
  Tensor operator[](const Subscripts& subscripts) const&;
  Tensor operator[](const Subscripts& subscripts) &&;

  /// The only element, converted to T.
  template <class T>
  T item() const {
    return static_cast<T>(only_element().template to<detail::ElementFor<T>>());
  }

  /// The elements in row-major order, converted to T.
  template <class T>
  std::vector<T> to_vector() const try {
    using Stored = detail::ElementFor<T>;
    const detail::Array values = converted(dtype_of<Stored>);
    const std::span<Stored> elements = values.reached(detail::Access::read).elements<Stored>();
    return std::vector<T>(elements.begin(), elements.end());
  } catch (const std::bad_alloc&) {
    detail::refuse_for_memory("to_vector");
  }

  /// The elements in place. Refuses another dtype, and a tensor that is not contiguous. On a device
  /// they are a mirror, which each call brings up to date.
  template <Element T>
  std::span<const T> data() const {
    return {reinterpret_cast<const T*>(exposed(dtype_of<T>, false)), static_cast<size_t>(numel())};
  }

  /// The same for writing. That cannot be recorded, so with recording on it refuses a result that
  /// needs a gradient. Each call counts as a write. A device takes the mirror in before its next op
  /// on the tensor, so to write after that, call this again.
  template <Element T>
  std::span<T> mutable_data() {
    return {reinterpret_cast<T*>(exposed(dtype_of<T>, true)), static_cast<size_t>(numel())};
  }

  /// Writes `values`, broadcast and converted, in place and on the tape. They may overlap this
  /// tensor, lie on another device, or have more leading axes of size 1. Refuses an expanded
  /// target, and values that need a gradient for a leaf that trains or for a module's state.
  void assign(const Tensor& values) &;
  void assign(Scalar value) &;
  /// `x[ids].assign(values)` writes into x.
  void assign(const Tensor& values) &&;
  void assign(Scalar value) &&;

  bool requires_grad() const { return on_tape().requires_grad; }
  /// Whether no recorded op made this tensor, or wrote to it.
  bool is_leaf() const { return !on_tape().edge; }
  /// For floating leaves only. Returns the same handle.
  Tensor set_requires_grad(bool on = true);
  /// The same elements and LoD, off the tape. A write to the result is recorded on it alone.
  [[nodiscard]] Tensor detach() const;

  /// Undefined until a backward pass reaches this leaf, or this result after retain_grad().
  Tensor grad() const;
  /// Copies a gradient of this tensor's shape and dtype in.
  void set_grad(const Tensor& grad);
  /// Makes grad() undefined again.
  void zero_grad();

  /// Adds this tensor's gradient to the grad() of every leaf that it depends on.
  void backward() const;
  void backward(const BackwardOptions& options) const;

  /// A label for messages, the Stepper and the pictures. Returns the same handle.
  Tensor set_name(std::string name) const;
  std::string name() const;
  /// Has backward passes fill grad() for a result too. Returns the same handle. For create_graph,
  /// call it before the result is used, or else free the gradient with zero_grad().
  Tensor retain_grad() const;

  /// Adds a Hook, or one that returns nothing. Returns a number for remove_hook.
  template <class Callable>
  int register_hook(Callable hook) const {
    if constexpr (std::is_void_v<std::invoke_result_t<Callable&, const Tensor&>>) {
      return add_hook([hook = std::move(hook)](const Tensor& grad) mutable {
        hook(grad);
        return Tensor();
      });
    } else {
      return add_hook(std::move(hook));
    }
  }
  void remove_hook(int number) const;

  // The rest is for the library's own use, like all that has a type from `detail`.
  explicit Tensor(const detail::Array& values, Lod lod = {})
      : Tensor(detail::Array(values), std::move(lod)) {}
  explicit Tensor(detail::Array&& values, Lod lod = {})
      : impl_(new detail::TensorImpl(std::move(values), std::move(lod))) {}
  explicit Tensor(detail::Ref<detail::TensorImpl> impl) : impl_(std::move(impl)) {}
  void abandon() { impl_.abandon(); }
  const detail::Array& array() const { return impl().array; }
  detail::TensorImpl& impl() const {
    if (!impl_) refuse_undefined();
    return *impl_;
  }
  /// impl(), with an edge that knows of all writes so far.
  detail::TensorImpl& on_tape() const {
    detail::TensorImpl& own = impl();
    if (own.base && own.base->writes != own.writes_seen.load(std::memory_order_acquire))
      detail::take_up_history(own);
    return own;
  }

 private:
  [[noreturn]] static void refuse_undefined();
  Scalar only_element() const;
  detail::Array converted(DType dtype) const;
  std::byte* exposed(DType dtype, bool for_writing) const;
  int add_hook(Hook hook) const;

  detail::Ref<detail::TensorImpl> impl_;
};

struct BackwardOptions {
  Tensor seed = {};           ///< the gradient of y; needed unless y has one element
  bool create_graph = false;  ///< records the backward pass, so that it can be differentiated
  bool retain_graph = false;  ///< keeps the saved values for another pass; create_graph implies it
};

/// A copy of x on `device`, or x itself if it is there. The gradient travels back.
[[nodiscard]] Tensor to(const Tensor& x, Device device);

/// The values as NumPy prints them, then the dtype, device, LoD, name and op where they say
/// something.
std::string to_string(const Tensor& tensor, int precision = 4);
std::ostream& operator<<(std::ostream& stream, const Tensor& tensor);

}  // namespace spool

template <>
struct fmt::formatter<spool::Tensor> : spool::detail::Formatter<spool::Tensor> {};
