#include "stepscope/tensor.h"

#include <cstring>

#include "base/invalid_argument.h"
#include "graph/element_types.h"
#include "runtime/tensors/tensor_access.h"
#include "runtime/tensors/variable.h"

namespace stepscope {

using internal::base::InvalidArgument;

namespace internal::runtime {
namespace {

const OpName& CallersName() {
  static const auto* const op_name = new OpName(std::make_shared<std::string>("(the caller)"));
  return *op_name;
}

}  // namespace

Tensor TensorAccess::Allocate(Allocator& allocator, const OpName& op_name, DType dtype,
                              const Shape& shape) {
  Tensor tensor;
  tensor.dtype_ = dtype;
  tensor.shape_ = shape;
  tensor.size_ = ElementCount(shape);
  tensor.bytes_ =
      allocator.Allocate(tensor.size_ * static_cast<std::int64_t>(ElementBytes(dtype)), op_name);
  return tensor;
}

Tensor TensorAccess::MakeOpaque(Allocator& allocator, DType dtype) {
  Tensor scalar;
  scalar.dtype_ = dtype;
  scalar.size_ = 1;
  scalar.bytes_ = allocator.Allocate(0, CallersName());
  return scalar;
}

Tensor TensorAccess::MakeHandle(Allocator& allocator, std::shared_ptr<Variable> variable) {
  Tensor handle = MakeOpaque(allocator, DType::kResource);
  BlockOf(handle)->variable = std::move(variable);
  return handle;
}

Tensor TensorAccess::MakeList(Allocator& allocator, std::shared_ptr<TensorList> list) {
  Tensor scalar = MakeOpaque(allocator, DType::kVariant);
  BlockOf(scalar)->list = std::move(list);
  return scalar;
}

void FillFromLiteral(const TensorLiteral& literal, Tensor& tensor) {
  graph::AllTypes::Dispatch(literal.dtype,
                            [](auto /*zero*/) {});  // no other type is held as raw bytes
  const std::size_t width = ElementBytes(literal.dtype);
  const std::size_t given = literal.bytes.size();
  const std::size_t total = tensor.bytes().size();
  if (given > total || given % width != 0) {
    throw InvalidArgument("{} bytes are not the first elements of {}{}", given,
                          ToString(literal.dtype), ToString(literal.shape));
  }
  char* const data = static_cast<char*>(tensor.mutable_data());
  literal.bytes.copy(data, given);
  if (given == 0) {
    std::memset(data, 0, total);
    return;
  }
  if (literal.dtype == DType::kBool) {
    for (std::size_t i = 0; i < given; ++i) data[i] = data[i] == 0 ? 0 : 1;
  }
  char* const last = data + given - width;
  for (std::size_t filled = given; filled < total;) {
    const std::size_t count = std::min<std::size_t>(data + filled - last, total - filled);
    std::memcpy(data + filled, last, count);
    filled += count;
  }
}

}  // namespace internal::runtime

using internal::runtime::TensorAccess;

Tensor::Tensor(DType dtype, const Shape& shape)
    : Tensor(TensorAccess::Allocate(internal::runtime::Allocator::Host(),
                                    internal::runtime::CallersName(), dtype, shape)) {}

Tensor::Tensor(const TensorLiteral& literal) : Tensor(literal.dtype, literal.shape) {
  internal::runtime::FillFromLiteral(literal, *this);
}

const Shape& Tensor::NoElements() {
  static const auto* const shape = new Shape{0};
  return *shape;
}

void* Tensor::mutable_data() {
  const internal::runtime::Block* const block = TensorAccess::BlockOf(*this);
  if (block == nullptr) return nullptr;
  if (!bytes_.IsOnlyOwner() && block->bytes > 0) {
    internal::runtime::BytesOwner copy = block->allocator->Allocate(block->bytes, block->op_name);
    std::memcpy(copy.get()->data, block->data, block->bytes);
    bytes_ = std::move(copy);
  }
  return bytes_.get()->data;
}

std::string_view Tensor::bytes() const {
  return {static_cast<const char*>(data()), static_cast<std::size_t>(TensorAccess::BytesOf(*this))};
}

TensorLiteral Tensor::ToLiteral() const {
  if (dtype_ == DType::kResource) throw InvalidArgument("a variable's handle cannot be a constant");
  internal::graph::AllTypes::Dispatch(dtype_, [](auto /*zero*/) {});
  return {.dtype = dtype_, .shape = shape(), .bytes = std::string(bytes())};
}

Tensor Tensor::Reshaped(const Shape& shape) const {
  CheckElementCount(ElementCount(shape));
  if (bytes_.get() == nullptr) return {dtype_, shape};
  Tensor reshaped = *this;
  reshaped.shape_ = shape;
  return reshaped;
}

std::string Tensor::device() const {
  const internal::runtime::Block* const block = TensorAccess::BlockOf(*this);
  return block == nullptr ? "" : block->allocator->device();
}

const VariableInfo& Tensor::variable() const { return internal::runtime::VariableOf(*this).info(); }

void Tensor::CheckType(DType dtype) const {
  if (dtype != dtype_) {
    throw InvalidArgument("a tensor of {} was read as {}", ToString(dtype_), ToString(dtype));
  }
}

void Tensor::CheckElementCount(std::int64_t count) const {
  if (count != size()) {
    throw InvalidArgument("shape {} has {} elements, not {}", ToString(shape()), size(), count);
  }
}

}  // namespace stepscope
