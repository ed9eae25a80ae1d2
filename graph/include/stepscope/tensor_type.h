// Element types and shapes.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "stepscope/api.h"

namespace stepscope {

/// The element types that can be computed with, under TensorFlow's numbers. A graph may hold any
/// other of TensorFlow's numbers too.
// NOLINTNEXTLINE(performance-enum-size): a graph may give any 32-bit number
enum class DType : std::int32_t {
  kFloat32 = 1,
  kFloat64 = 2,
  kInt32 = 3,
  kInt64 = 9,
  kBool = 10,
  kResource = 20,  ///< A handle to a variable.
  kVariant = 21,   ///< A list of tensors.
  kUint64 = 23,    ///< Only for the key and the counter of a stateless random op.
};

template <typename T>
constexpr DType DTypeOf() {
  if constexpr (std::is_same_v<T, float>) {
    return DType::kFloat32;
  } else if constexpr (std::is_same_v<T, double>) {
    return DType::kFloat64;
  } else if constexpr (std::is_same_v<T, std::int32_t>) {
    return DType::kInt32;
  } else if constexpr (std::is_same_v<T, std::int64_t>) {
    return DType::kInt64;
  } else {
    static_assert(std::is_same_v<T, bool>, "not a tensor element type");
    return DType::kBool;
  }
}

/// "float32", "int64" and so on.
STEPSCOPE_API std::string ToString(DType dtype);

/// Throws Error for a type that cannot be computed with.
STEPSCOPE_API std::size_t ElementBytes(DType dtype);

/// Sizes, outermost first; a scalar has none. It also serves for other short lists of integers,
/// such as axes and strides. Up to six are held without allocating.
class STEPSCOPE_API Shape {
 public:
  using value_type = std::int64_t;
  using const_iterator = const std::int64_t*;

  Shape() = default;
  Shape(std::initializer_list<std::int64_t> sizes) { Append({sizes.begin(), sizes.size()}); }
  explicit Shape(std::span<const std::int64_t> sizes) { Append(sizes); }
  static Shape Filled(std::size_t count, std::int64_t value);

  [[nodiscard]] std::size_t size() const { return far_.empty() ? near_size_ : far_.size(); }
  [[nodiscard]] std::int64_t rank() const { return static_cast<std::int64_t>(size()); }
  [[nodiscard]] bool empty() const { return size() == 0; }
  [[nodiscard]] const_iterator begin() const { return far_.empty() ? near_.data() : far_.data(); }
  [[nodiscard]] const_iterator end() const { return begin() + size(); }
  std::int64_t* begin() { return far_.empty() ? near_.data() : far_.data(); }
  std::int64_t* end() { return begin() + size(); }
  std::int64_t operator[](std::size_t axis) const { return begin()[axis]; }
  std::int64_t& operator[](std::size_t axis) { return begin()[axis]; }
  [[nodiscard]] std::int64_t back() const { return end()[-1]; }

  void push_back(std::int64_t size);
  Shape& Append(std::span<const std::int64_t> sizes);

  /// The sizes of the axes from `first` up to, but not including, `last`.
  [[nodiscard]] Shape Slice(std::size_t first, std::size_t last) const;
  [[nodiscard]] Shape From(std::size_t first) const { return Slice(first, size()); }
  [[nodiscard]] Shape Without(std::size_t axis) const;
  [[nodiscard]] Shape WithInserted(std::size_t axis, std::int64_t size) const;

  bool operator==(const Shape& other) const {
    bool equal = size() == other.size();
    for (std::size_t axis = 0; equal && axis < size(); ++axis) equal = (*this)[axis] == other[axis];
    return equal;
  }

 private:
  std::size_t near_size_ = 0;
  std::array<std::int64_t, 6> near_{};
  std::vector<std::int64_t> far_;  // all the sizes, once near_ is too small
};

/// In a PartialShape, and in shape functions that run before a graph does.
inline constexpr std::int64_t kUnknownSize = -1;

/// "[2,3]", with "?" for a size that is unknown.
STEPSCOPE_API std::string ToString(const Shape& shape);

/// Throws Error if a size is negative, there are over 254 of them, or they multiply to more than
/// any memory holds.
STEPSCOPE_API std::int64_t ElementCount(const Shape& shape);

/// A shape as a graph declares it, with no `sizes` if even the rank is unknown.
struct STEPSCOPE_API PartialShape {
  std::optional<Shape> sizes;

  [[nodiscard]] bool Admits(const Shape& shape) const;
  bool operator==(const PartialShape& other) const = default;
};

/// "?" if the rank is unknown.
STEPSCOPE_API std::string ToString(const PartialShape& shape);

}  // namespace stepscope
