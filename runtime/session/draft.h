// The nodes that a request needs, in the form that the passes rewrite and that a plan is made from.
#pragma once

#include <cstddef>
#include <cstdint>
#include <vector>

#include "runtime/execution/operation.h"
#include "stepscope/context.h"

namespace stepscope::internal::runtime {

struct Draft {
  static constexpr std::uint32_t kFed = ~std::uint32_t{0};

  /// An output of one of `nodes`. If `node` is kFed, `output` counts the feeds instead.
  struct Source {
    std::uint32_t node;
    std::size_t output;

    [[nodiscard]] bool is_fed() const { return node == kFed; }
    auto operator<=>(const Source&) const = default;
  };

  enum class Fate : std::uint8_t {
    kRuns,
    kDropped,  ///< It has no inputs and computes nothing, but still orders what is around it.
    kFolded,   ///< It runs before the rest, and its results are kept from run to run.
    kFused,    ///< It is in the `chain` of a later node.
  };

  struct Entry {
    Operation* operation;
    std::vector<Source> inputs{};
    std::vector<std::uint32_t> after{};  ///< Its control inputs.
    bool is_named = false;               ///< The user's request fetches it or has it as a target.
    bool is_target = false;
    Fate fate = Fate::kRuns;

    /// The nodes that run as one task with it, before it: a product first, then what follows that.
    std::vector<std::uint32_t> chain{};

    [[nodiscard]] const CheckedNode& node() const { return operation->node(); }
    [[nodiscard]] const std::string& op() const { return node().op().name; }
  };

  [[nodiscard]] bool IsReferenceVariable(Source source) const {
    return !source.is_fed() && nodes[source.node].node().outputs()[source.output].arg->is_ref;
  }

  std::vector<Entry> nodes;  ///< Each after those that it needs.
  std::vector<Source> fetches;
  std::vector<std::optional<DType>> feed_types;
};

/// Applies those that are switched on. None changes what a run computes.
void ApplyPasses(const GraphPasses& passes, Draft& draft);

}  // namespace stepscope::internal::runtime
