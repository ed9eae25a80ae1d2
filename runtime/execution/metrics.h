#pragma once

#include "stepscope/monitoring.h"

namespace stepscope::internal::runtime {

struct RuntimeMetrics {
  /// Never destroyed, for tensors and threads may outlast main().
  static const RuntimeMetrics& Get() {
    static const auto* const metrics = new RuntimeMetrics;
    return *metrics;
  }

  Counter ops{"/stepscope/runtime/ops", "Ops executed.", {"op"}};
  Counter runs{"/stepscope/runtime/runs", "Session runs that have ended.", {"outcome"}};
  Counter contexts{"/stepscope/runtime/contexts_created",
                   "Contexts created, those of sessions included."};
  Sampler queue_delay{"/stepscope/runtime/queue_delay_seconds",
                      "How long work waited for a thread.",
                      ExponentialBuckets(1e-6, 2, 24),
                      {"queue"}};
  IntGauge allocator_bytes{"/stepscope/runtime/allocator_bytes",
                           "Bytes that tensors hold, over all contexts.",
                           {"allocator"}};
};

}  // namespace stepscope::internal::runtime
