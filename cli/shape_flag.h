#pragma once

#include <charconv>
#include <string>

#include "base/invalid_argument.h"
#include "stepscope/tensor_type.h"

namespace stepscope::internal::cli {

/// The value of --shape.
struct ShapeFlag {
  /// From "x=1,224,224,3", or with x between the sizes as tfprof's tables print them. Throws Error.
  static ShapeFlag Parse(const std::string& flag) {
    const auto refuse = [] {
      return base::InvalidArgument("give a tensor and its sizes, as in images=1,224,224,3");
    };
    const std::size_t equals = flag.rfind('=');
    if (equals == std::string::npos) throw refuse();
    Shape shape;
    const char* const end = flag.data() + flag.size();
    for (const char* at = &flag[equals]; at != end && equals + 1 != flag.size();) {
      std::int64_t size = 0;
      const auto parsed = std::from_chars(at + 1, end, size);
      at = parsed.ptr;
      if (parsed.ec != std::errc() || size < 0 || (at != end && *at != ',' && *at != 'x'))
        throw refuse();
      shape.push_back(size);
    }
    return {.tensor = flag.substr(0, equals), .shape = shape};
  }

  std::string tensor;
  Shape shape;
};

}  // namespace stepscope::internal::cli
