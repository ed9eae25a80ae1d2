#pragma once

#include <string>
#include <string_view>

#include "stepscope/api.h"
#include "stepscope/op_def.h"

namespace stepscope::internal::graph {

/// Undoes SignatureOf(). Throws Error if the signature is ill-formed.
STEPSCOPE_API OpDef ParseOp(const OpSpec& spec);

/// SignatureOf(), with `gap` in place of the space before each attribute.
STEPSCOPE_API std::string SpellSignature(const OpDef& op, std::string_view gap);

}  // namespace stepscope::internal::graph
