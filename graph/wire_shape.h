#pragma once

#include <cstdint>
#include <string_view>

#include "base/wire_message.h"
#include "proto/tensor_shape_fields.h"
#include "stepscope/tensor_type.h"

namespace stepscope::internal::graph {

/// A field that is TensorFlow's TensorShapeProto.
inline PartialShape ShapeIn(const base::WireMessage& message, std::uint32_t field) {
  const base::WireMessage shape = message.Message(field);
  if (shape.Integer(proto::TensorShapeFields::kUnknownRank) != 0) return {};
  Shape sizes;
  for (const std::string_view dim : shape.Repeated(proto::TensorShapeFields::kDim))
    sizes.push_back(base::WireMessage(dim).Integer(proto::TensorShapeFields::kSizeInDim));
  return {sizes};
}

}  // namespace stepscope::internal::graph
