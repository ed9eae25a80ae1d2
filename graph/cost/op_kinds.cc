#include "graph/cost/op_kinds.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>

#include "base/invalid_argument.h"
#include "graph/ops/families.h"
#include "graph/ops/geometry.h"
#include "graph/signature.h"

namespace stepscope::internal::graph {
namespace {

// Names between spaces. One that ends in a star stands for all that start so.
class Names {
 public:
  explicit Names(std::string_view list) {
    while (!list.empty()) {
      const std::string_view name = list.substr(0, list.find(' '));
      list.remove_prefix(std::min(list.size(), name.size() + 1));
      if (name.ends_with('*')) {
        starts_.push_back(name.substr(0, name.size() - 1));
      } else {
        whole_.insert(name);
      }
    }
  }

  [[nodiscard]] bool Has(std::string_view op) const {
    return whole_.contains(op) ||
           std::ranges::any_of(starts_, [&](auto start) { return op.starts_with(start); });
  }

 private:
  std::set<std::string_view> whole_;
  std::vector<std::string_view> starts_;
};

Shape PerAxis(const ShapeContext& context, std::string_view name, std::size_t rank) {
  const AttrValue* const attr = context.node().FindAttr(name);
  Shape values = attr == nullptr ? Shape::Filled(rank, 1) : attr->AsInts();
  if (values.size() != rank || std::ranges::min(values) < 1)
    throw base::InvalidArgument("'{}' must be {} sizes", name, rank);
  return values;
}

// Input 0 after a window has slid over it. `window` has a size for each axis, channels included.
Shape Slid(const ShapeContext& context, const Shape& window, std::string_view dilations_attr) {
  Shape shape = InputOfRank(context, 0, window.rank());
  const Shape strides = PerAxis(context, "strides", shape.size());
  const Shape dilations = PerAxis(context, dilations_attr, shape.size());
  const bool same = context.Attr("padding").AsString() == "SAME";
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == kUnknownSize) continue;
    if (window[axis] < 1) throw base::InvalidArgument("its window is empty or unknown");
    const std::int64_t lost = same ? 0 : MultiplySizes(window[axis] - 1, dilations[axis]);
    shape[axis] = shape[axis] <= lost ? 0 : ((shape[axis] - lost - 1) / strides[axis]) + 1;
  }
  return shape;
}

void VolumeConvolutionShape(ShapeContext& context) {
  const Shape& filter = InputOfRank(context, 1, 5);
  const std::int64_t channels = ChannelAxis(context, 5);
  Shape shape =
      Slid(context, filter.Slice(0, 3).WithInserted(0, 1).WithInserted(channels, 1), "dilations");
  shape[channels] = filter[4];
  context.SetOutputShape(0, shape);
}

std::int64_t VolumeConvolutionFlops(const ShapeContext& context) {
  InputOfRank(context, 0, 5);
  return FlopsPerOutput<2>(context) * ProductOf(InputOfRank(context, 1, 5).Slice(0, 4));
}

void DilationShape(ShapeContext& context) {
  const Shape& filter = InputOfRank(context, 1, 3);
  context.SetOutputShape(0, Slid(context, {1, filter[0], filter[1], 1}, "rates"));
}

std::int64_t DilationFlops(const ShapeContext& context) {
  InputOfRank(context, 0, 4);
  return FlopsPerOutput<2>(context) * ProductOf(InputOfRank(context, 1, 3).Slice(0, 2));
}

void VolumePoolShape(ShapeContext& context) {
  context.SetOutputShape(0, Slid(context, PerAxis(context, "ksize", 5), "dilations"));
}

void ResizeShape(ShapeContext& context) {
  const Shape& images = InputOfRank(context, 0, 4);
  const Shape size = SizesIn(context, 1);
  if (size.size() != 2) throw base::InvalidArgument("its size must be a height and a width");
  context.SetOutputShape(0, {images[0], size[0], size[1], images[3]});
}

void MirrorPadShape(ShapeContext& context) { FindOp("Pad")->shapes(context); }

void BlockShape(ShapeContext& context) {
  Shape shape = InputOfRank(context, 0, 4);
  const std::int64_t block = context.Attr("block_size").AsInt();
  const bool to_space = context.node().op().name == "DepthToSpace";
  for (std::int64_t axis = 1; axis < 4; ++axis) {
    const bool is_depth = axis == ChannelAxis(context, 4);
    const std::int64_t factor = is_depth ? MultiplySizes(block, block) : block;
    if (shape[axis] == kUnknownSize) continue;
    shape[axis] = is_depth == to_space ? shape[axis] / factor : MultiplySizes(shape[axis], factor);
  }
  context.SetOutputShape(0, shape);
}

void TopShape(ShapeContext& context) {
  const Shape& input = InputOfRankAtLeast(context, 0, 1);
  const Shape shape = input.Without(input.size() - 1).Append(SizesIn(context, 1));
  context.SetOutputShape(0, shape);
  context.SetOutputShape(1, shape);
}

void GatherNdShape(ShapeContext& context) {
  const Shape& indices = InputOfRankAtLeast(context, 1, 1);
  if (indices.back() == kUnknownSize) return;
  const Shape rest = InputOfRankAtLeast(context, 0, indices.back()).From(indices.back());
  context.SetOutputShape(0, indices.Without(indices.size() - 1).Append(rest));
}

#define STEPSCOPE_SLIDING " -> (output: T) where strides: list(int), padding: string, "
#define STEPSCOPE_VOLUME STEPSCOPE_SLIDING "data_format: string = 'NDHWC', "
#define STEPSCOPE_RESIZE "(images: T, const size: int32) -> (resized_images: T)"
#define STEPSCOPE_BLOCKS \
  "(input: T) -> (output: T) where block_size: int >= 2, data_format: string = 'NHWC'"

constexpr OpSpec kOpsWithoutKernels[] = {
    {"Conv3D(input: T, filter: T)" STEPSCOPE_VOLUME "dilations: list(int) = [1, 1, 1, 1, 1]", "",
     VolumeConvolutionShape, VolumeConvolutionFlops},
    {"Dilation2D(input: T, filter: T)" STEPSCOPE_SLIDING "rates: list(int)", "", DilationShape,
     DilationFlops},
    {"MaxPool3D(input: T)" STEPSCOPE_VOLUME "ksize: list(int)", "", VolumePoolShape},
    {"AvgPool3D(input: T)" STEPSCOPE_VOLUME "ksize: list(int)", "", VolumePoolShape},
    {"ResizeBilinear" STEPSCOPE_RESIZE, "", ResizeShape},
    {"ResizeBicubic" STEPSCOPE_RESIZE, "", ResizeShape},
    {"ResizeArea" STEPSCOPE_RESIZE, "", ResizeShape},
    {"ResizeNearestNeighbor" STEPSCOPE_RESIZE, "", ResizeShape},
    {"DepthToSpace" STEPSCOPE_BLOCKS, "", BlockShape},
    {"SpaceToDepth" STEPSCOPE_BLOCKS, "", BlockShape},
    {"MirrorPad(input: T, const paddings: Tpaddings) -> (output: T) where Tpaddings: index = int32",
     "", MirrorPadShape},
    {"TopKV2(input: T, const k: int32) -> (values: T, indices: int32)", "", TopShape},
    {"GatherNd(params: Tparams, indices: Tindices) -> (output: Tparams)", "", GatherNdShape},
    {"Variable() -> (ref: ref dtype) where shape: shape", "", ShapeFromAttr},
};

}  // namespace

const OpDef* FindCostedOp(std::string_view name) {
  static const auto others = [] {
    std::map<std::string, OpDef, std::less<>> ops;
    for (const OpSpec& spec : kOpsWithoutKernels) {
      const OpDef op = ParseOp(spec);
      ops.emplace(op.name, op);
    }
    return ops;
  }();
  if (const OpDef* const op = FindOp(name)) return op;
  const auto found = others.find(name);
  return found == others.end() ? nullptr : &found->second;
}

ShapeRule ShapeRuleOf(std::string_view op) {
  static const Names forwarding(
      "Enter RefEnter Exit RefExit NextIteration RefNextIteration LoopCond RefIdentity Print "
      "DebugIdentity* DeepCopy GuaranteeConst");
  static const Names like_first_input(
      "Acos Acosh Asin Asinh Atan Atanh Cosh Sinh Tan Rint Inv Lgamma Digamma Erfinv Conj LRN "
      "ClipByValue BiasAddV1 FakeQuantWithMinMax* QuantizeAndDequantize* Dequantize QuantizeV2 "
      "MatrixBandPart Cumprod CumulativeLogsumexp ReverseSequence Roll TensorScatter* "
      "CheckNumericsV2 ReciprocalGrad SoftsignGrad LRNGrad MaxPool3DGrad AdjustContrastv2 "
      "AdjustHue AdjustSaturation RGBToHSV HSVToRGB Cholesky MatrixInverse");
  static const Names broadcasting(
      "Atan2 Mod TruncateDiv TruncateMod MulNoNan Xdivy Xlogy Xlog1py Bitwise* LeftShift "
      "RightShift Igamma Igammac");
  if (op == "Switch" || op == "RefSwitch") return ShapeRule::kSwitches;
  if (op == "Merge" || op == "RefMerge") return ShapeRule::kMerges;
  if (forwarding.Has(op)) return ShapeRule::kForwards;
  if (like_first_input.Has(op)) return ShapeRule::kLikeFirstInput;
  return broadcasting.Has(op) ? ShapeRule::kBroadcasts : ShapeRule::kNone;
}

std::optional<std::size_t> InputThatHoldsShape(std::string_view op) {
  static const Names first(
      "Fill RandomUniform* RandomStandardNormal TruncatedNormal AvgPoolGrad StridedSliceGrad "
      "DepthwiseConv2dNativeBackpropInput Conv2DBackpropInput");
  static const Names second(
      "Reshape BroadcastTo Conv2DBackpropFilter DepthwiseConv2dNativeBackpropFilter");
  if (first.Has(op)) return 0;
  return second.Has(op) ? std::optional<std::size_t>(1) : std::nullopt;
}

bool PassesOn(std::string_view op) {
  static const Names passing(
      "Const HostConst Placeholder* Identity IdentityN RefIdentity StopGradient PreventGradient "
      "EnsureShape Reshape ExpandDims Squeeze Shape ShapeN Size Rank NoOp Variable VariableV2 "
      "VariableShape VarHandleOp VarIsInitializedOp IsVariableInitialized ReadVariableOp Enter "
      "RefEnter Exit RefExit Switch RefSwitch Merge RefMerge NextIteration RefNextIteration "
      "LoopCond ControlTrigger TensorArray* TensorList* Stack* _Arg _Retval _Send _Recv _Host*");
  return passing.Has(op);
}

bool DoesArithmetic(std::string_view op, std::optional<DType> type) {
  static const Names others(
      "Assign AssignVariableOp Cast Bitcast Select SelectV2 Logical* All Any Where Assert Print* "
      "Random* StatelessRandom* TruncatedNormal StatelessTruncatedNormal* Rng* Save* Restore* "
      "MergeV2Checkpoints ShardedFilename DisableCopyOnRead DestroyResourceOp String* Static* "
      "Regex* Parse* Decode* Iterator* MakeIterator OneShotIterator Optional* EmptyTensorList "
      "HashTable* LookupTable* InitializeTable* Queue* FIFOQueue* ResourceGather* GatherNd "
      "MirrorPad Concat DepthToSpace SpaceToDepth ListDiff Unique* FakeParam Empty");
  static const auto array_ops = [] {
    std::set<std::string, std::less<>> names;
    for (const OpSpec& spec : ArrayOps()) names.insert(ParseOp(spec).name);
    return names;
  }();
  constexpr auto kString = static_cast<DType>(7);
  if (type == DType::kInt32 || type == DType::kInt64 || type == DType::kBool || type == kString)
    return false;
  return !PassesOn(op) && !array_ops.contains(op) && !others.Has(op) && !op.ends_with("Summary") &&
         op.find("Dataset") == std::string_view::npos;
}

bool HasFlopFormula(std::string_view op) {
  const OpDef* const definition = FindCostedOp(op);
  return definition != nullptr && definition->flops != nullptr;
}

}  // namespace stepscope::internal::graph
