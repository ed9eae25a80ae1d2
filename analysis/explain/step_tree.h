// A step's spans as a tree that can be set beside another step's.
#pragma once

#include <cstdint>
#include <span>
#include <unordered_map>
#include <vector>

#include "analysis/steps/contents.h"

namespace stepscope::internal::analysis {

/// Numbers each path of names. All other threads share one root, as a pool's take turns.
class Paths {
 public:
  using Id = std::uint32_t;

  /// The first three are those of Side. Under the last, each name stands for all its spans.
  enum Root : std::uint8_t { kOwnThread, kOtherThreads, kDevices, kAnywhere, kRoots };

  Id Child(Id parent, StringId name);
  [[nodiscard]] Id parent(Id id) const { return steps_[id].first; }
  [[nodiscard]] StringId name(Id id) const { return steps_[id].second; }

 private:
  std::vector<std::pair<Id, StringId>> steps_{kRoots};
  std::unordered_map<std::uint64_t, Id> ids_;
};

/// The spans of one path in one step.
struct Node {
  std::int64_t total_ns = 0;
  std::int64_t self_ns = 0;
  std::int64_t uncut_ns = 0;  ///< With the parts that lie outside the step.
  std::int64_t count = 0;
  std::int64_t first_ns = 0;
  std::int64_t last_ns = 0;
  Piece longest;
};

struct StepTree {
  /// The own thread's root stands for the step, and its self time is what no span covers.
  std::unordered_map<Paths::Id, Node> nodes;

  /// In a typical step: the arguments of each span that it was made from.
  std::unordered_map<Paths::Id, std::vector<Trace::ArgRange>> arguments;

  /// All zeros if the step has no such span.
  [[nodiscard]] const Node& At(Paths::Id id) const;
  [[nodiscard]] std::int64_t duration_ns() const { return At(Paths::kOwnThread).total_ns; }
};

/// Makes trees whose paths have the same numbers. Borrows the reader.
class TreeMaker {
 public:
  explicit TreeMaker(ContentsReader& reader) : reader_(&reader) {}

  StepTree TreeOf(const WorkerSteps& owner, const Window& window);

  /// Each figure is the median over `windows`, with 0 for those that lack the span.
  StepTree Typical(const WorkerSteps& owner, std::span<const Window> windows);

  [[nodiscard]] Paths& paths() { return paths_; }
  [[nodiscard]] ContentsReader& reader() const { return *reader_; }

 private:
  StepTree Make(const WorkerSteps& owner, const Window& window, StepTree* typical);

  ContentsReader* reader_;
  Paths paths_;
};

/// Enough of `windows`, evenly spaced, to stand for all. It takes fewer of large ones.
std::vector<Window> Sample(ContentsReader& reader, const WorkerSteps& owner,
                           std::span<const Window> windows);

}  // namespace stepscope::internal::analysis
