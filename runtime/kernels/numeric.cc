// No object here may need a constructor: it would run, in these instructions, on every processor.
#include "runtime/kernels/numeric.h"

#include "runtime/kernels/depthwise_row.h"
#include "runtime/kernels/tiled_product.h"
#include "runtime/kernels/vector_maps.h"

namespace stepscope::internal::runtime {
namespace {

template <typename T>
constexpr FloatRoutines<T> kRoutines = {.multiply = TiledProduct<T>::Compute,
                                        .depthwise_row = DepthwiseRowKernel<T>::Compute,
                                        .exp = VectorMaps<T>::Exp,
                                        .tanh = VectorMaps<T>::Tanh,
                                        .sigmoid = VectorMaps<T>::Sigmoid,
                                        .softmax = VectorMaps<T>::Softmax};

}  // namespace

constinit const NumericTable STEPSCOPE_NUMERIC_TABLE = {
    .instruction_set = STEPSCOPE_INSTRUCTION_SET,
    .float32 = kRoutines<float>,
    .float64 = kRoutines<double>};

}  // namespace stepscope::internal::runtime
