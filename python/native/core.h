// The parts of stepscope._core, which needs only libstepscope.
#pragma once

#include "python/native/support.h"

namespace stepscope::internal::python {

void BindSpans(nb::module_& module);
void BindTraces(nb::module_& module);
void BindMetrics(nb::module_& module);

}  // namespace stepscope::internal::python
