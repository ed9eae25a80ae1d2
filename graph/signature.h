#pragma once

#include "stepscope/api.h"
#include "stepscope/op_def.h"

namespace stepscope::internal::graph {

/// Undoes SignatureOf(). Throws Error if the signature is ill-formed.
STEPSCOPE_API OpDef ParseOp(const OpSpec& spec);

}  // namespace stepscope::internal::graph
