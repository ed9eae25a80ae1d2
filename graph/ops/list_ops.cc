// Lists of tensors, which is how TensorFlow 2's loops keep a value for each round. A list is a
// scalar of type variant. Its elements' shapes are known only to it, so kernels check those.
#include "graph/ops/families.h"
#include "graph/ops/geometry.h"

namespace stepscope::internal::graph {
namespace {

void FromTensorShape(ShapeContext& context) {
  InputOfRankAtLeast(context, 0, 1);
  ScalarShape(context);
}

constexpr OpSpec kListOps[] = {
    {"EmptyTensorList(element_shape: shape_type, max_num_elements: int32) -> (handle: variant) "
     "where element_dtype: type, shape_type: index",
     "A list with no elements.", ScalarShape},
    {"TensorListReserve(element_shape: shape_type, num_elements: int32) -> (handle: variant) "
     "where element_dtype: type, shape_type: index",
     "A list whose elements are zeros until they are set.", ScalarShape},
    {"TensorListFromTensor(tensor: element_dtype, element_shape: shape_type) "
     "-> (output_handle: variant) where shape_type: index",
     "A list of a tensor's rows.", FromTensorShape},
    {"TensorListStack(input_handle: variant, element_shape: int32) -> (tensor: element_dtype) "
     "where num_elements: int = -1",
     "A list's elements, as the rows of one tensor."},
    {"TensorListLength(input_handle: variant) -> (length: int32)", "How many elements a list has.",
     ScalarShape},
    {"TensorListGetItem(input_handle: variant, index: int32, element_shape: Tshape) "
     "-> (item: element_dtype) where Tshape: index = int32",
     "One element of a list."},
    {"TensorListSetItem(input_handle: variant, index: int32, item: element_dtype) "
     "-> (output_handle: variant) where resize_if_index_out_of_bounds: bool = false",
     "A list with one element replaced.", ScalarShape},
    {"TensorListPushBack(input_handle: variant, tensor: element_dtype) -> (output_handle: variant)",
     "A list with one more element.", ScalarShape},
    {"TensorListPopBack(input_handle: variant, element_shape: int32) "
     "-> (output_handle: variant, tensor: element_dtype)",
     "A list without its last element, and that element.", ScalarShape},
};

}  // namespace

std::span<const OpSpec> ListOfTensorsOps() { return kListOps; }

}  // namespace stepscope::internal::graph
