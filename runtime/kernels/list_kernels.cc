// Lists of tensors. A list that nothing else holds is changed in place, so a loop that fills one
// takes time in proportion to its rounds.
#include <algorithm>
#include <cstring>
#include <optional>
#include <utility>
#include <vector>

#include "base/invalid_argument.h"
#include "graph/ops/geometry.h"
#include "runtime/execution/operation.h"
#include "runtime/kernels/families.h"

namespace stepscope::internal::runtime {

struct TensorList {
  DType dtype;
  PartialShape element_shape;
  std::vector<std::optional<Tensor>> elements{};
  std::int64_t max_length = -1;
};

namespace {

const TensorList& ListIn(const KernelContext& context) {
  const TensorList& list = *TensorAccess::BlockOf(context.input(0))->list;
  const AttrValue* const dtype = context.node().FindAttr("element_dtype");
  if (dtype != nullptr && dtype->AsType() != list.dtype) {
    throw base::InvalidArgument("the list holds {}, not {}", ToString(list.dtype),
                                ToString(dtype->AsType()));
  }
  return list;
}

TensorList& SetList(KernelContext& context, TensorList list) {
  const Invocation& invocation = Invocation::Of(context);
  auto shared = std::make_shared<TensorList>(std::move(list));
  context.SetOutput(0, TensorAccess::MakeList(*invocation.device->allocator, shared));
  return *shared;
}

// Sets output 0 to the list in input 0, to be changed.
TensorList& PassOnList(KernelContext& context) {
  const TensorList& list = ListIn(context);
  if (!TensorAccess::IsOnlyOwner(context.input(0))) return SetList(context, list);
  TensorList& own = *TensorAccess::BlockOf(context.input(0))->list;
  context.SetOutput(0, context.TakeInput(0));
  return own;
}

// A scalar -1 stands for any rank.
PartialShape ShapeIn(const KernelContext& context, std::size_t input) {
  const Shape sizes = context.Integers(input);
  if (context.InputShape(input).empty() && sizes[0] == kUnknownSize) return {};
  if (context.InputShape(input).size() != 1 ||
      std::ranges::any_of(sizes, [](std::int64_t size) { return size < kUnknownSize; })) {
    throw base::InvalidArgument("{} is not a shape for elements", ToString(sizes));
  }
  return {sizes};
}

// Adds to `shape` what `other` knows.
void Refine(PartialShape& shape, const PartialShape& other) {
  if (!other.sizes) return;
  Shape sizes = shape.sizes.value_or(*other.sizes);
  bool fits = sizes.size() == other.sizes->size();
  for (std::size_t axis = 0; fits && axis < sizes.size(); ++axis) {
    const std::int64_t size = (*other.sizes)[axis];
    if (sizes[axis] == kUnknownSize) sizes[axis] = size;
    fits = size == kUnknownSize || size == sizes[axis];
  }
  if (!fits) {
    throw base::InvalidArgument("shape {} does not suit the list's elements of shape {}",
                                ToString(other), ToString(shape));
  }
  shape.sizes = sizes;
}

// From the list, from the node's last input and, if need be or `check_all`, from the elements.
Shape ElementShape(const KernelContext& context, const TensorList& list, bool check_all) {
  PartialShape shape = list.element_shape;
  Refine(shape, ShapeIn(context, context.input_count() - 1));
  for (const std::optional<Tensor>& element : list.elements) {
    if (!check_all && graph::IsComplete(shape)) break;
    if (element) Refine(shape, {element->shape()});
  }
  if (!shape.sizes || !graph::IsComplete(shape))
    throw base::InvalidArgument("the shape of the list's elements is only known as {}",
                                ToString(shape));
  return *shape.sizes;
}

Tensor ElementAt(KernelContext& context, const TensorList& list, std::size_t index) {
  if (const std::optional<Tensor>& element = list.elements[index]) return *element;
  Tensor zeros = context.AllocateTemporary(list.dtype, ElementShape(context, list, false));
  std::memset(zeros.mutable_data(), 0, zeros.bytes().size());
  return zeros;
}

void CheckIndex(const TensorList& list, std::int64_t index) {
  if (index < 0 || index >= std::ssize(list.elements))
    throw base::InvalidArgument("index {} is out of range for a list of {}", index,
                                list.elements.size());
}

void Resize(TensorList& list, std::int64_t length) {
  constexpr std::int64_t kMaxLength = 1 << 22;
  const std::int64_t most =
      list.max_length < 0 ? kMaxLength : std::min(list.max_length, kMaxLength);
  if (length < 0 || length > most)
    throw base::InvalidArgument("this list may have up to {} elements, not {}", most, length);
  list.elements.resize(length);
}

void Store(TensorList& list, std::int64_t index, Tensor element) {
  PartialShape shape = list.element_shape;
  Refine(shape, {element.shape()});
  list.elements[index] = std::move(element);
}

TensorList& NewList(KernelContext& context, std::size_t shape_input) {
  return SetList(context, {.dtype = context.Attr("element_dtype").AsType(),
                           .element_shape = ShapeIn(context, shape_input)});
}

void Empty(KernelContext& context) { NewList(context, 0).max_length = context.Integer(1); }
void Reserve(KernelContext& context) { Resize(NewList(context, 0), context.Integer(1)); }

void FromTensor(KernelContext& context) {
  const Tensor& rows = context.input(0);
  TensorList& list = NewList(context, 1);
  Refine(list.element_shape, {rows.shape().From(1)});
  Resize(list, rows.shape()[0]);
  for (std::size_t i = 0; i < list.elements.size(); ++i) {
    Tensor row = context.AllocateTemporary(list.dtype, rows.shape().From(1));
    const std::size_t bytes = row.bytes().size();
    rows.bytes().copy(static_cast<char*>(row.mutable_data()), bytes, i * bytes);
    list.elements[i] = std::move(row);
  }
}

void Stack(KernelContext& context) {
  const TensorList& list = ListIn(context);
  const std::int64_t length = std::ssize(list.elements);
  if (const std::int64_t wanted = context.Attr("num_elements").AsInt();
      wanted != -1 && wanted != length) {
    throw base::InvalidArgument("the list has {} elements, not {}", length, wanted);
  }
  const Shape shape = ElementShape(context, list, true);
  context.SetOutputShape(0, shape.WithInserted(0, length));
  char* out = static_cast<char*>(context.AllocateOutputBytes(0));
  const std::size_t bytes = ElementCount(shape) * ElementBytes(list.dtype);
  for (const std::optional<Tensor>& element : list.elements) {
    if (element) {
      element->bytes().copy(out, bytes);
    } else {
      std::memset(out, 0, bytes);
    }
    out += bytes;
  }
}

void Length(KernelContext& context) {
  SetIntegers(context, 0, {std::ssize(ListIn(context).elements)});
}

void GetItem(KernelContext& context) {
  const TensorList& list = ListIn(context);
  CheckIndex(list, context.Integer(1));
  context.SetOutput(0, ElementAt(context, list, context.Integer(1)));
}

void SetItem(KernelContext& context) {
  TensorList& list = PassOnList(context);
  const std::int64_t index = context.Integer(1);
  if (index >= std::ssize(list.elements) && context.Attr("resize_if_index_out_of_bounds").AsBool())
    Resize(list, index + 1);
  CheckIndex(list, index);
  Store(list, index, context.TakeInput(2));
}

void PushBack(KernelContext& context) {
  TensorList& list = PassOnList(context);
  Resize(list, std::ssize(list.elements) + 1);
  Store(list, std::ssize(list.elements) - 1, context.TakeInput(1));
}

void PopBack(KernelContext& context) {
  TensorList& list = PassOnList(context);
  if (list.elements.empty()) throw base::InvalidArgument("the list is empty");
  context.SetOutput(1, ElementAt(context, list, list.elements.size() - 1));
  list.elements.pop_back();
}

constexpr BuiltInKernel OfElements(std::string_view op, void (*compute)(KernelContext&)) {
  return {op, compute, "element_dtype", graph::AllTypes::kMembers, KernelCost::kTrivial};
}

constexpr BuiltInKernel kListKernels[] = {
    OfElements("EmptyTensorList", Empty),
    OfElements("TensorListGetItem", GetItem),
    OfElements("TensorListSetItem", SetItem),
    OfElements("TensorListPushBack", PushBack),
    OfElements("TensorListPopBack", PopBack),
    OfElements("TensorListReserve", Reserve),
    For<graph::AllTypes>("TensorListFromTensor", FromTensor, "element_dtype"),
    For<graph::AllTypes>("TensorListStack", Stack, "element_dtype"),
    Trivial("TensorListLength", Length),
};

}  // namespace

std::span<const BuiltInKernel> ListKernels() { return kListKernels; }

}  // namespace stepscope::internal::runtime
