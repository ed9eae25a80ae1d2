#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/attr.h"
#include "stepscope/error.h"
#include "stepscope/tensor_type.h"

namespace stepscope {
namespace internal::runtime {

struct TensorAccess;

struct SharedBytes {
  std::atomic<std::int64_t> owners{1};
  char* data = nullptr;
};

STEPSCOPE_API void FreeBytes(SharedBytes* bytes) noexcept;

/// Unlike a shared_ptr, it can tell for certain that no other thread still reads the bytes.
class BytesOwner {
 public:
  BytesOwner() = default;
  explicit BytesOwner(SharedBytes* bytes) : bytes_(bytes) {}
  BytesOwner(const BytesOwner& other) : bytes_(other.bytes_) {
    if (bytes_ != nullptr) bytes_->owners.fetch_add(1, std::memory_order_relaxed);
  }
  BytesOwner(BytesOwner&& other) noexcept : bytes_(std::exchange(other.bytes_, nullptr)) {}
  BytesOwner& operator=(BytesOwner other) noexcept {
    std::swap(bytes_, other.bytes_);
    return *this;
  }
  ~BytesOwner() {
    if (bytes_ == nullptr) return;
    if (IsOnlyOwner() || bytes_->owners.fetch_sub(1, std::memory_order_acq_rel) == 1)
      FreeBytes(bytes_);
  }

  [[nodiscard]] SharedBytes* get() const { return bytes_; }
  [[nodiscard]] bool IsOnlyOwner() const {
    return bytes_ != nullptr && bytes_->owners.load(std::memory_order_acquire) == 1;
  }

 private:
  SharedBytes* bytes_ = nullptr;
};

}  // namespace internal::runtime

/// What a handle stands for.
struct VariableInfo {
  std::string name;
  DType dtype;
  PartialShape shape;  ///< As it was declared.
};

/// A dense array in row-major order, or a handle to a variable. Copies are cheap: they share their
/// elements until one is written. It may outlive the session or context that made it.
class STEPSCOPE_API Tensor {
 public:
  /// A float32 vector with no elements.
  Tensor() = default;

  /// In the host's memory, with the elements not initialised. Throws Error if the type or the size
  /// cannot be had.
  Tensor(DType dtype, const Shape& shape);

  /// Throws Error if it holds more elements than its shape does.
  explicit Tensor(const TensorLiteral& literal);

  /// Throws Error unless there is one value for each element.
  template <typename T>
  Tensor(const Shape& shape, const std::vector<T>& values) : Tensor(DTypeOf<T>(), shape) {
    CheckElementCount(std::ssize(values));
    std::copy(values.begin(), values.end(), mutable_values<T>().begin());
  }

  template <typename T>
  static Tensor Scalar(T value) {
    return Tensor({}, std::vector<T>{value});
  }

  [[nodiscard]] DType dtype() const { return dtype_; }
  [[nodiscard]] const Shape& shape() const {
    return bytes_.get() == nullptr ? NoElements() : shape_;
  }
  [[nodiscard]] std::int64_t size() const { return bytes_.get() == nullptr ? 0 : size_; }

  /// These throw Error if T is not the element type.
  template <typename T>
  [[nodiscard]] std::span<const T> values() const {
    CheckType(DTypeOf<T>());
    return {static_cast<const T*>(data()), static_cast<std::size_t>(size())};
  }
  template <typename T>
  [[nodiscard]] std::span<T> mutable_values() {
    CheckType(DTypeOf<T>());
    return {static_cast<T*>(mutable_data()), static_cast<std::size_t>(size())};
  }

  [[nodiscard]] const void* data() const {
    return bytes_.get() == nullptr ? nullptr : bytes_.get()->data;
  }
  [[nodiscard]] void* mutable_data();
  [[nodiscard]] std::string_view bytes() const;
  [[nodiscard]] TensorLiteral ToLiteral() const;

  /// Shares the elements. Throws Error if `shape` has another number of them.
  [[nodiscard]] Tensor Reshaped(const Shape& shape) const;

  /// The full name of the logical device whose memory holds it; empty for the host's memory.
  [[nodiscard]] std::string device() const;

  /// Throws Error unless it is a handle, of type DType::kResource.
  [[nodiscard]] const VariableInfo& variable() const;

 private:
  friend struct internal::runtime::TensorAccess;

  static const Shape& NoElements();
  void CheckType(DType dtype) const;
  void CheckElementCount(std::int64_t count) const;

  DType dtype_ = DType::kFloat32;
  Shape shape_;
  std::int64_t size_ = 0;
  internal::runtime::BytesOwner bytes_;
};

/// Reads a NumPy .npy file, of either byte order and either axis order. Throws Error.
STEPSCOPE_API Tensor LoadNpy(const std::string& path);

/// Writes a NumPy .npy file, whole or not at all. Throws Error.
STEPSCOPE_API void SaveNpy(const Tensor& tensor, const std::string& path);

}  // namespace stepscope
