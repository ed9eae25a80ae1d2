#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

#include "graph/cost/costs.h"
#include "model/profile.h"

namespace stepscope::internal::model {

/// The FLOPs of one run that op logs give, by the index of the node.
struct LoggedFlops {
  std::unordered_map<std::size_t, std::int64_t> counts;

  /// TensorFlow wrote the log, so it has all that tfprof counts.
  bool is_complete = false;
};

/// The graph behind a profile. It makes the profile's first nodes, those of costs(), and keeps
/// their shapes and FLOPs up to date with what is learnt later. It borrows the profile.
class GraphSource {
 public:
  GraphSource(Graph graph, Profile& profile);
  GraphSource(const GraphSource&) = delete;
  GraphSource& operator=(const GraphSource&) = delete;

  [[nodiscard]] const graph::GraphCosts& costs() const { return costs_; }

  /// Whether some function of the graph has a node of this name.
  [[nodiscard]] bool IsInFunction(std::string_view name) const {
    return names_in_functions_.contains(name);
  }

  void SetShape(const std::string& tensor, const Shape& shape);

  /// Keeps the first outputs that runs show for a node. Call Update() after the last.
  void See(std::size_t node, std::vector<graph::SeenTensor> outputs);
  void AddLogged(const LoggedFlops& logged);
  void Update();

 private:
  void AddNodes();
  void NoteConstants();
  void ApplyLogged(std::size_t index, ProfileNode& node) const;
  void NoteOpenCounts();

  Graph graph_;
  Profile* profile_;
  graph::ShapeHints hints_;
  graph::GraphCosts costs_;
  bool costs_are_stale_ = false;
  LoggedFlops logged_;
  std::unordered_set<std::string_view> names_in_functions_;
};

}  // namespace stepscope::internal::model
