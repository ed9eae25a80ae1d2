#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "stepscope/api.h"
#include "stepscope/tensor_type.h"

namespace stepscope::internal::graph {

[[noreturn]] STEPSCOPE_API void RefuseType(DType dtype, std::span<const DType> supported);

/// A set of element types, for choosing code by a DType.
template <typename... Types>
struct TypeSet {
  static constexpr std::array kMembers = {DTypeOf<Types>()...};

  /// Calls `body` with a zero of the type that `dtype` stands for. Throws Error if that is not
  /// here.
  template <typename Body>
  static void Dispatch(DType dtype, const Body& body) {
    if (!((dtype == DTypeOf<Types>() && (body(Types{}), true)) || ...)) RefuseType(dtype, kMembers);
  }
};

using BoolType = TypeSet<bool>;
using FloatTypes = TypeSet<float, double>;
using IndexTypes = TypeSet<std::int32_t, std::int64_t>;
using NumberTypes = TypeSet<float, double, std::int32_t, std::int64_t>;
using AllTypes = TypeSet<float, double, std::int32_t, std::int64_t, bool>;

}  // namespace stepscope::internal::graph
