// The figures that reports add up, each described once for the options and for every output.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "proto/tfprof/fields.h"
#include "stepscope/model_report.h"

namespace stepscope::internal::model {

enum class Unit : std::uint8_t { kCount, kMicros, kBytes };

struct FigureSpec {
  std::string_view option;  ///< In `select` and `order_by`, and after "min_".
  std::string_view field;   ///< In the result protos and in JSON.
  std::string_view heading;
  std::string_view meaning;
  Unit unit;
  std::int64_t ModelFigures::* value;
  std::int64_t ModelOptions::* minimum;
  proto::tfprof::ResultFields numbers;
};

/// In the order of the columns of the scope and graph views.
inline constexpr FigureSpec kFigures[] = {
    {"params", "parameters", "# parameters",
     "the elements in a node's shape attribute, which variables and placeholders have",
     Unit::kCount, &ModelFigures::parameters, &ModelOptions::min_params,
     proto::tfprof::Result::kParameters},
    {"float_ops", "float_ops", "# float_ops",
     "from the shapes, times how often the node ran; once for a node that never did", Unit::kCount,
     &ModelFigures::float_ops, &ModelOptions::min_float_ops, proto::tfprof::Result::kFloatOps},
    {"bytes", "requested_bytes", "requested bytes", "all that the op allocated", Unit::kBytes,
     &ModelFigures::requested_bytes, &ModelOptions::min_bytes, proto::tfprof::Result::kRequested},
    {"peak_bytes", "peak_bytes", "peak bytes", "the most that it held at once", Unit::kBytes,
     &ModelFigures::peak_bytes, &ModelOptions::min_peak_bytes, proto::tfprof::Result::kPeak},
    {"residual_bytes", "residual_bytes", "residual bytes", "what it had not freed when it ended",
     Unit::kBytes, &ModelFigures::residual_bytes, &ModelOptions::min_residual_bytes,
     proto::tfprof::Result::kResidual},
    {"output_bytes", "output_bytes", "output bytes", "the size of its outputs, whoever made them",
     Unit::kBytes, &ModelFigures::output_bytes, &ModelOptions::min_output_bytes,
     proto::tfprof::Result::kOutput},
    {"micros", "exec_micros", "total execution time", "the next two together", Unit::kMicros,
     &ModelFigures::exec_micros, &ModelOptions::min_micros, proto::tfprof::Result::kMicros},
    {"accelerator_micros", "accelerator_exec_micros", "accelerator execution time",
     "how long its kernels ran on a GPU", Unit::kMicros, &ModelFigures::accelerator_exec_micros,
     &ModelOptions::min_accelerator_micros, proto::tfprof::Result::kAcceleratorMicros},
    {"cpu_micros", "cpu_exec_micros", "cpu execution time",
     "from its start to its end on the host, waits included", Unit::kMicros,
     &ModelFigures::cpu_exec_micros, &ModelOptions::min_cpu_micros,
     proto::tfprof::Result::kCpuMicros},
};

/// Whether a view's rows stand for several nodes each.
inline bool GroupsNodes(ModelView view) {
  return view == ModelView::kOp || view == ModelView::kCode;
}

/// As tfprof prints them: "10.44k", "1.72ms", "3.48KB".
std::string FormatFigure(std::int64_t value, Unit unit);

}  // namespace stepscope::internal::model
