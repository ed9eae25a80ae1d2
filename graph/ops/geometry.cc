#include "graph/ops/geometry.h"

#include <algorithm>
#include <bit>
#include <string>
#include <string_view>

#include "base/invalid_argument.h"
#include "graph/limits.h"

namespace stepscope::internal::graph {
namespace {

[[noreturn]] void RefuseSize() {
  throw Error(ErrorCode::kResourceExhausted, "the result would be too large for any memory");
}

const std::string& InputName(const ShapeContext& context, std::size_t input) {
  return context.node().inputs()[input].arg->name;
}

std::int64_t SizeFromEnd(const Shape& shape, std::size_t distance) {
  return distance <= shape.size() ? shape[shape.size() - distance] : 1;
}

// One entry of a slice's specification, for an axis of the input.
struct SliceEntry {
  std::int64_t begin = 0;
  std::int64_t end = 0;
  std::int64_t step = 1;
  bool from_start = true;
  bool to_end = true;
  bool shrinks = false;
};

std::int64_t StepsWithin(std::int64_t distance, std::int64_t step) {
  if (distance == 0 || (distance < 0) != (step < 0)) return 0;
  return (distance / step) + (distance % step == 0 ? 0 : 1);
}

void TakeAxis(const Shape& input, const SliceEntry& entry, SliceGeometry& slice) {
  const std::size_t axis = slice.counts.size();
  if (axis == input.size())
    throw base::InvalidArgument("it has too many indices for {}", ToString(input));
  if (entry.step == 0) throw base::InvalidArgument("the stride for axis {} is 0", axis);
  const std::int64_t size = input[axis];
  const auto absolute = [&](std::int64_t index) { return index < 0 ? index + size : index; };
  std::int64_t start = 0;
  std::int64_t count = entry.shrinks ? 1 : kUnknownSize;
  if (entry.shrinks && entry.step < 0) {
    throw base::InvalidArgument("the single index for axis {} has a negative stride", axis);
  }
  if (size != kUnknownSize && entry.shrinks) {
    start = absolute(entry.begin);
    if (start < 0 || start >= size) {
      throw base::InvalidArgument("index {} is out of range for axis {} of {}", entry.begin, axis,
                                  ToString(input));
    }
  } else if (size != kUnknownSize) {
    const bool forward = entry.step > 0;
    const std::int64_t low = forward ? 0 : -1;
    const std::int64_t high = low + size;
    start =
        entry.from_start ? (forward ? low : high) : std::clamp(absolute(entry.begin), low, high);
    const std::int64_t end =
        entry.to_end ? (forward ? high : low) : std::clamp(absolute(entry.end), low, high);
    count = StepsWithin(end - start, entry.step);
  }
  slice.starts.push_back(start);
  slice.steps.push_back(count > 1 ? entry.step : 1);
  slice.counts.push_back(count);
  if (!entry.shrinks) slice.result.push_back(count);
}

// An attribute with a value for each of the four axes, as those for rows and columns.
Shape SpatialPart(const ShapeContext& context, std::string_view name, std::int64_t row_axis) {
  const AttrValue* const attr = context.node().FindAttr(name);
  if (attr == nullptr) return {1, 1};
  const Shape values = attr->AsInts();
  if (values.size() != 4 || std::ranges::min(values) < 1 || std::ranges::max(values) > 1 << 30) {
    throw base::InvalidArgument("'{}' must be 4 sizes from 1 to 2^30, not {}", name,
                                ToString(*attr));
  }
  if (values[0] != 1 || values[row_axis == 1 ? 3 : 1] != 1) {
    throw Error(ErrorCode::kUnimplemented,
                fmt::format("'{}' of {} is not supported: it must be 1 for the batch and channels",
                            name, ToString(*attr)));
  }
  return values.Slice(row_axis, row_axis + 2);
}

// Before and after the rows, then the columns.
Shape ExplicitPadding(const ShapeContext& context, std::int64_t row_axis) {
  const AttrValue* const attr = context.node().FindAttr("explicit_paddings");
  const Shape values = attr == nullptr ? Shape{} : attr->AsInts();
  if (context.Attr("padding").AsString() != "EXPLICIT") {
    if (!values.empty()) throw base::InvalidArgument("'explicit_paddings' needs EXPLICIT padding");
    return {0, 0, 0, 0};
  }
  const std::size_t depth = row_axis == 1 ? 6 : 2;
  if (values.size() != 8 || std::ranges::min(values) < 0 || values[0] != 0 || values[1] != 0 ||
      values[depth] != 0 || values[depth + 1] != 0) {
    throw base::InvalidArgument(
        "'explicit_paddings' must be 8 sizes, with 0 for the batch and channels");
  }
  return values.Slice(2 * row_axis, (2 * row_axis) + 4);
}

Window SlideWindow(const ShapeContext& context, const Shape& images, const Shape& sizes) {
  if (images.size() != 4)
    throw base::InvalidArgument("images have 4 axes, unlike {}", ToString(images));
  const std::int64_t channel_axis = ChannelAxis(context, 4);
  const std::int64_t row_axis = channel_axis == 1 ? 2 : 1;
  const Shape strides = SpatialPart(context, "strides", row_axis);
  const Shape dilations = SpatialPart(context, "dilations", row_axis);
  const Shape pads = ExplicitPadding(context, row_axis);
  const bool same = context.Attr("padding").AsString() == "SAME";

  const auto slide = [&](std::size_t i) {
    Window::Axis axis{.input = images[row_axis + i],
                      .output = kUnknownSize,
                      .size = sizes[i],
                      .stride = strides[i],
                      .dilation = dilations[i],
                      .padding = pads[2 * i]};
    if (axis.size == 0) throw base::InvalidArgument("its window is empty");
    if (axis.input == kUnknownSize || axis.size == kUnknownSize) return axis;
    const std::int64_t reach = MultiplySizes(axis.size - 1, axis.dilation) + 1;
    if (same) {
      axis.output = (axis.input + axis.stride - 1) / axis.stride;
      axis.padding =
          std::max<std::int64_t>(0, ((axis.output - 1) * axis.stride) + reach - axis.input) / 2;
      return axis;
    }
    const std::int64_t padded = AddSizes(axis.input, AddSizes(pads[2 * i], pads[(2 * i) + 1]));
    axis.output = (padded - reach + axis.stride) / axis.stride;
    if (axis.output < 0) {
      throw base::InvalidArgument("a window that spans {} does not fit in {}", reach,
                                  ToString(images));
    }
    return axis;
  };
  return {.channels_first = channel_axis == 1,
          .batch = images[0],
          .channels = images[channel_axis],
          .rows = slide(0),
          .columns = slide(1)};
}

class EinsumParser {
 public:
  explicit EinsumParser(EinsumGeometry& geometry) : geometry_(&geometry) {}

  void AddInput(std::string_view term, const Shape& shape) {
    const std::int64_t named = std::ssize(term) - (HasEllipsis(term) ? 3 : 0);
    if (HasEllipsis(term) ? shape.rank() < named : shape.rank() != named) {
      throw base::InvalidArgument("'{}' does not suit shape {}", term, ToString(shape));
    }
    const Shape labels = LabelsOf(term, shape.rank() - named);
    ellipsis_rank_ = std::max(ellipsis_rank_, shape.rank() - named);
    for (std::size_t axis = 0; axis < labels.size(); ++axis) {
      const std::size_t label = labels[axis];
      if (label == geometry_->sizes.size()) geometry_->sizes.push_back(shape[axis]);
      std::int64_t& size = geometry_->sizes[label];
      if (keys_[label] < 0) {
        size = Broadcast({size}, {shape[axis]})[0];
      } else if (MayBeEqual(size, shape[axis])) {
        size = std::max(size, shape[axis]);
      } else {
        throw base::InvalidArgument("label '{}' has sizes {} and {}",
                                    static_cast<char>(keys_[label]), size, shape[axis]);
      }
    }
    geometry_->inputs.push_back(labels);
  }

  void SetOutput(std::string_view term) {
    if (ellipsis_rank_ > 0 && !HasEllipsis(term)) {
      throw base::InvalidArgument("the output '{}' needs an ellipsis", term);
    }
    geometry_->output = LabelsOf(term, ellipsis_rank_);
    if (keys_.size() != geometry_->sizes.size()) {
      throw base::InvalidArgument("the output '{}' has a label that no input has", term);
    }
  }

 private:
  static bool HasEllipsis(std::string_view term) {
    return term.find("...") != std::string_view::npos;
  }

  Shape LabelsOf(std::string_view term, std::int64_t ellipsis_rank) {
    Shape labels;
    const auto add = [&](std::int64_t key) {
      labels.push_back(std::ranges::find(keys_, key) - keys_.begin());
      if (labels.back() == keys_.rank()) keys_.push_back(key);
    };
    const std::size_t ellipsis = term.find("...");
    for (std::size_t i = 0; i < term.size(); ++i) {
      if (i == ellipsis) {
        for (std::int64_t key = -ellipsis_rank; key < 0; ++key) add(key);
        i += 2;
      } else if (term[i] == '.') {
        throw base::InvalidArgument("'{}' has a stray dot", term);
      } else {
        add(static_cast<unsigned char>(term[i]));
      }
    }
    return labels;
  }

  EinsumGeometry* geometry_;
  Shape keys_;  // for each label, its letter or its place from the end of the ellipsis
  std::int64_t ellipsis_rank_ = 0;
};

}  // namespace

std::int64_t AddSizes(std::int64_t a, std::int64_t b) {
  if (a > kMaxElements || b > kMaxElements) RefuseSize();
  return a == kUnknownSize || b == kUnknownSize ? kUnknownSize : a + b;
}

std::int64_t MultiplySizes(std::int64_t a, std::int64_t b) {
  if (a == 0 || b == 0) return 0;
  if (a == kUnknownSize || b == kUnknownSize) return kUnknownSize;
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product) || product > kMaxElements) RefuseSize();
  return product;
}

std::int64_t ProductOf(const Shape& sizes) {
  std::int64_t product = 1;
  for (const std::int64_t size : sizes) product = MultiplySizes(product, size);
  return product;
}

Shape Merge(const Shape& a, const Shape& b) {
  if (!std::ranges::equal(a, b, MayBeEqual)) {
    throw base::InvalidArgument("shapes {} and {} must be the same", ToString(a), ToString(b));
  }
  Shape merged = a;
  for (std::size_t axis = 0; axis < a.size(); ++axis) merged[axis] = std::max(a[axis], b[axis]);
  return merged;
}

bool CanBroadcast(const Shape& a, const Shape& b) {
  for (std::size_t distance = std::min(a.size(), b.size()); distance > 0; --distance) {
    const std::int64_t x = SizeFromEnd(a, distance);
    const std::int64_t y = SizeFromEnd(b, distance);
    if (x != 1 && y != 1 && !MayBeEqual(x, y)) return false;
  }
  return true;
}

Shape Broadcast(const Shape& a, const Shape& b) {
  if (!CanBroadcast(a, b)) {
    throw base::InvalidArgument("shapes {} and {} cannot be broadcast together", ToString(a),
                                ToString(b));
  }
  Shape result;
  for (std::size_t distance = std::max(a.size(), b.size()); distance > 0; --distance) {
    const std::int64_t x = SizeFromEnd(a, distance);
    const std::int64_t y = SizeFromEnd(b, distance);
    result.push_back(x == 1 ? y : (y == 1 ? x : std::max(x, y)));
  }
  return result;
}

Shape BroadcastAxes(const Shape& own, const Shape& other) {
  if (own == other) return {};
  const std::int64_t missing = std::max<std::int64_t>(0, other.rank() - own.rank());
  Shape axes;
  for (std::int64_t axis = 0; axis < missing + own.rank(); ++axis) {
    if (axis < missing || own[axis - missing] == 1) axes.push_back(axis);
  }
  return axes;
}

const Shape& InputOfRank(const ShapeContext& context, std::size_t input, std::int64_t rank) {
  const Shape& shape = context.InputShape(input);
  if (shape.rank() != rank) {
    throw base::InvalidArgument("its input '{}' must have rank {}, not shape {}",
                                InputName(context, input), rank, ToString(shape));
  }
  return shape;
}

const Shape& InputOfRankAtLeast(const ShapeContext& context, std::size_t input, std::int64_t rank) {
  const Shape& shape = context.InputShape(input);
  if (shape.rank() < rank) {
    throw base::InvalidArgument("its input '{}' must have rank {} or more, not shape {}",
                                InputName(context, input), rank, ToString(shape));
  }
  return shape;
}

Shape SizesIn(const ShapeContext& context, std::size_t input) {
  if (!context.InputShape(input).empty()) InputOfRank(context, input, 1);
  Shape sizes = context.Integers(input);
  for (const std::int64_t size : sizes) {
    if (size < 0)
      throw base::InvalidArgument("its input '{}' holds {}", InputName(context, input), size);
  }
  return sizes;
}

std::int64_t CheckedAxis(std::int64_t axis, std::int64_t rank) {
  if (axis < -rank || axis >= rank) {
    throw base::InvalidArgument("axis {} is out of range for rank {}", axis, rank);
  }
  return axis < 0 ? axis + rank : axis;
}

Shape ChosenAxes(const ShapeContext& context) {
  Shape chosen = Shape::Filled(context.InputShape(0).size(), 0);
  for (const std::int64_t axis : context.Integers(1)) {
    if (chosen[CheckedAxis(axis, chosen.rank())]++ != 0) {
      throw base::InvalidArgument("axis {} is given twice", axis);
    }
  }
  return chosen;
}

SliceGeometry StridedSliceOf(const ShapeContext& context, const Shape& input) {
  Merge(InputOfRank(context, 1, 1), Merge(InputOfRank(context, 2, 1), InputOfRank(context, 3, 1)));
  const Shape begins = context.Integers(1);
  const Shape ends = context.Integers(2);
  const Shape steps = context.Integers(3);
  if (begins.size() >= 32) throw base::InvalidArgument("a slice has at most 31 indices");
  const auto mask = [&](std::string_view name) {
    return static_cast<std::uint32_t>(context.Attr(name).AsInt()) & ((1U << begins.size()) - 1);
  };
  const std::uint32_t ellipsis = mask("ellipsis_mask");
  const std::uint32_t new_axes = mask("new_axis_mask") & ~ellipsis;
  if (std::popcount(ellipsis) > 1) throw base::InvalidArgument("a slice has at most one ellipsis");
  const std::int64_t unnamed = input.rank() - begins.rank() + std::popcount(ellipsis | new_axes);

  SliceGeometry slice;
  for (std::size_t i = 0; i < begins.size(); ++i) {
    const auto has = [&](std::uint32_t bits) { return ((bits >> i) & 1U) != 0; };
    if (has(ellipsis)) {
      for (std::int64_t axis = 0; axis < unnamed; ++axis) TakeAxis(input, {}, slice);
    } else if (has(new_axes)) {
      slice.result.push_back(1);
    } else {
      TakeAxis(input,
               {.begin = begins[i],
                .end = ends[i],
                .step = steps[i],
                .from_start = has(mask("begin_mask")),
                .to_end = has(mask("end_mask")),
                .shrinks = has(mask("shrink_axis_mask"))},
               slice);
    }
  }
  while (slice.counts.size() < input.size()) TakeAxis(input, {}, slice);
  return slice;
}

GatherAxes GatherAxesOf(const Shape& params, const Shape& indices, std::int64_t axis,
                        std::int64_t batch_rank) {
  axis = CheckedAxis(axis, params.rank());
  const std::int64_t batch = batch_rank < 0 ? batch_rank + indices.rank() : batch_rank;
  if (batch < 0 || batch > indices.rank() || batch > axis) {
    throw base::InvalidArgument("'batch_dims' of {} does not suit axis {} and indices of {}",
                                batch_rank, axis, ToString(indices));
  }
  Shape result = Merge(params.Slice(0, batch), indices.Slice(0, batch));
  result.Append(params.Slice(batch, axis))
      .Append(indices.From(batch))
      .Append(params.From(axis + 1));
  return {.batch_rank = batch, .axis = axis, .result = result};
}

std::int64_t ChannelAxis(const ShapeContext& context, std::int64_t rank) {
  const std::string& format = context.Attr("data_format").AsString();
  if (format == "NCHW_VECT_C") {
    throw Error(ErrorCode::kUnimplemented, "the data format NCHW_VECT_C is not supported");
  }
  return format.starts_with("NC") ? 1 : rank - 1;
}

Window ConvolutionWindow(const ShapeContext& context, const Shape& images, const Shape& filter) {
  if (filter.size() != 4)
    throw base::InvalidArgument("a filter has 4 axes, unlike {}", ToString(filter));
  return SlideWindow(context, images, filter.Slice(0, 2));
}

Window PoolingWindow(const ShapeContext& context, const Shape& images) {
  const Window window = SlideWindow(
      context, images, SpatialPart(context, "ksize", ChannelAxis(context, 4) == 1 ? 2 : 1));
  const Shape pads = ExplicitPadding(context, window.channels_first ? 2 : 1);
  if (std::max(pads[0], pads[1]) >= window.rows.size ||
      std::max(pads[2], pads[3]) >= window.columns.size) {
    throw base::InvalidArgument("its padding must be smaller than its window");
  }
  return window;
}

std::int64_t ChannelWindow(const ShapeContext& context) {
  const Shape sizes = context.Attr("ksize").AsInts();
  const bool across = sizes == Shape{1, 1, 1, sizes.back()} && sizes.back() > 1 &&
                      sizes == context.Attr("strides").AsInts() && ChannelAxis(context, 4) == 3 &&
                      context.Attr("padding").AsString() != "EXPLICIT";
  return across ? sizes.back() : 1;
}

EinsumGeometry EinsumOf(const ShapeContext& context) {
  const std::string_view equation = context.Attr("equation").AsString();
  const std::size_t arrow = equation.find("->");
  std::string_view terms = equation.substr(0, arrow);
  const std::size_t count = std::ranges::count(terms, ',') + 1;
  if (arrow == std::string_view::npos || count != context.input_count() || count > 2) {
    throw base::InvalidArgument("'{}' must have an arrow, and a term for each of 1 or 2 inputs",
                                equation);
  }
  EinsumGeometry geometry;
  EinsumParser parser(geometry);
  for (std::size_t input = 0; input < count; ++input) {
    const std::string_view term = terms.substr(0, terms.find(','));
    parser.AddInput(term, context.InputShape(input));
    terms.remove_prefix(std::min(terms.size(), term.size() + 1));
  }
  parser.SetOutput(equation.substr(arrow + 2));
  return geometry;
}

}  // namespace stepscope::internal::graph
