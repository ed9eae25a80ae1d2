#pragma once

#include <cstdint>
#include <string_view>

#include "base/wire_message.h"
#include "proto/tensor_shape_fields.h"
#include "stepscope/tensor_type.h"

namespace stepscope::internal {

/// A field that is TensorFlow's TensorShapeProto.
inline PartialShape ShapeIn(const WireMessage& message, std::uint32_t field) {
  const WireMessage shape = message.Message(field);
  if (shape.Integer(TensorShapeFields::kUnknownRank) != 0) return {};
  Shape sizes;
  for (const std::string_view dim : shape.Repeated(TensorShapeFields::kDim))
    sizes.push_back(WireMessage(dim).Integer(TensorShapeFields::kSizeInDim));
  return {sizes};
}

}  // namespace stepscope::internal
