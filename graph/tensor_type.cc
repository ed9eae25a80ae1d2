#include "stepscope/tensor_type.h"

#include <algorithm>

#include "graph/element_types.h"
#include "graph/limits.h"
#include "stepscope/error.h"

namespace stepscope {

void internal::graph::RefuseType(DType dtype, std::span<const DType> supported) {
  std::string names;
  for (const DType each : supported) names += (names.empty() ? "" : ", ") + ToString(each);
  throw Error(ErrorCode::kUnimplemented,
              "element type " + ToString(dtype) + " is not supported, only " + names);
}

std::size_t ElementBytes(DType dtype) {
  if (dtype == DType::kUint64) return sizeof(std::uint64_t);
  std::size_t bytes = 0;
  internal::graph::AllTypes::Dispatch(dtype, [&](auto zero) { bytes = sizeof(zero); });
  return bytes;
}

Shape Shape::Filled(std::size_t count, std::int64_t value) {
  Shape shape;
  for (std::size_t i = 0; i < count; ++i) shape.push_back(value);
  return shape;
}

void Shape::push_back(std::int64_t size) {
  if (far_.empty() && near_size_ < near_.size()) {
    near_[near_size_++] = size;
    return;
  }
  if (far_.empty()) far_.assign(near_.begin(), near_.end());
  near_size_ = 0;
  far_.push_back(size);
}

Shape& Shape::Append(std::span<const std::int64_t> sizes) {
  for (const std::int64_t size : sizes) push_back(size);
  return *this;
}

Shape Shape::Slice(std::size_t first, std::size_t last) const {
  return Shape(std::span(begin() + first, begin() + last));
}

Shape Shape::Without(std::size_t axis) const { return Slice(0, axis).Append(From(axis + 1)); }

Shape Shape::WithInserted(std::size_t axis, std::int64_t size) const {
  Shape shape = Slice(0, axis);
  shape.push_back(size);
  return shape.Append(From(axis));
}

std::string ToString(const PartialShape& shape) {
  return shape.sizes ? ToString(*shape.sizes) : "?";
}

std::string ToString(const Shape& shape) {
  std::string text = "[";
  for (const std::int64_t size : shape) {
    if (text.size() > 1) text += ',';
    text += size == kUnknownSize ? "?" : std::to_string(size);
  }
  return text + ']';
}

std::int64_t ElementCount(const Shape& shape) {
  internal::graph::CheckRank(shape);
  // Bounds the sizes of an empty tensor too, so that a product of any of them is safe to form.
  std::int64_t nonzero_product = 1;
  bool empty = false;
  for (const std::int64_t size : shape) {
    if (size < 0) {
      throw Error(ErrorCode::kInvalidArgument,
                  "shape " + ToString(shape) + " has an unknown or negative size");
    }
    if (__builtin_mul_overflow(nonzero_product, std::max<std::int64_t>(size, 1),
                               &nonzero_product) ||
        nonzero_product > internal::graph::kMaxElements) {
      throw Error(ErrorCode::kResourceExhausted,
                  "shape " + ToString(shape) + " is too large for any memory");
    }
    empty = empty || size == 0;
  }
  return empty ? 0 : nonzero_product;
}

bool PartialShape::Admits(const Shape& shape) const {
  return !sizes || std::ranges::equal(*sizes, shape, [](std::int64_t declared, std::int64_t size) {
    return declared == kUnknownSize || declared == size;
  });
}

}  // namespace stepscope
