// Which layer of a model each op's span belongs to, and in which direction.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "analysis/report/selection.h"
#include "stepscope/report.h"

namespace stepscope::internal::analysis {

/// A layer is the scope of a node's name: "dense" of "dense/MatMul". A gradient is in the layer of
/// the node that it is for, which its span names, or else TensorFlow's way of naming it does.
class Layers {
 public:
  struct Place {
    std::string_view layer;
    bool is_backward;
  };

  /// It borrows the trace.
  explicit Layers(const Trace& trace);

  /// Nothing if the span is not that of a graph's node.
  [[nodiscard]] const std::optional<Place>& PlaceOf(const Trace::Span& span) const;

 private:
  const Trace* trace_;
  std::vector<std::optional<Place>> places_;  // by the string that names a node
};

/// Of the layers that have gradients.
std::vector<LayerRow> LayerRows(const Trace& trace, const Selection& selection);

}  // namespace stepscope::internal::analysis
