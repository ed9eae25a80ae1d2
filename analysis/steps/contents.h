#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <vector>

#include "analysis/steps/shared_names.h"
#include "analysis/steps/steps.h"
#include "importers/recognize/activities.h"
#include "stepscope/trace.h"
#include "trace/nesting.h"

namespace stepscope::internal::analysis {

enum class Side : std::uint8_t { kOwnThread, kOtherThread, kDevice };

/// The part of a span that lies in a window.
struct Piece {
  static constexpr std::uint32_t kOutermost = UINT32_MAX;

  const Trace::Span* span = nullptr;
  std::int64_t start_ns = 0;
  std::int64_t end_ns = 0;
  std::int64_t self_ns = 0;
  std::uint32_t track = 0;
  std::uint32_t parent = kOutermost;  ///< An earlier piece.
  StringId name = 0;                  ///< Of SharedNames.
  Side side = Side::kOwnThread;
  importers::Activity activity =
      importers::Activity::kWork;  ///< Work inside a wait, say, is part of that wait.
  bool leaf = true;

  [[nodiscard]] std::int64_t duration_ns() const { return end_ns - start_ns; }
};

struct Contents {
  std::vector<Piece> pieces;     ///< The window's own thread first; each track's by start.
  std::int64_t untraced_ns = 0;  ///< In no piece on its own thread.
};

/// Finds what a worker's threads and devices did during a window, in time that grows with what it
/// finds. It leaves out frameworks' wrappers, and spans that reach far past the window,
/// such as a thread's main loop. Beside concurrent steps, time does not tell whose work another
/// thread is doing, so only what their flows lead to counts.
///
/// Borrows the trace and the steps.
class ContentsReader {
 public:
  ContentsReader(const Trace& trace, const Steps& steps);

  /// Valid until the next call.
  const Contents& Read(const WorkerSteps& owner, const Window& window);

  [[nodiscard]] const Trace& trace() const { return *trace_; }
  [[nodiscard]] const importers::Activities& activities() const { return activities_; }
  [[nodiscard]] const SharedNames& names() const { return names_; }

 private:
  struct Life {
    std::int64_t start_ns;
    std::int64_t end_ns;
    std::uint32_t track;
  };
  struct Open {
    std::uint32_t piece;
    std::int64_t covered_until_ns;
  };

  void AddTrack(std::uint32_t track, const Window& window);
  void AddFlowTargets(const Window& window);
  void AddSpan(const Trace::Span& span, std::uint32_t track, const Window& window);
  void BeginTrack();
  const std::vector<std::uint32_t>& OuterSpans(std::uint32_t track);

  const Trace* trace_;
  importers::Activities activities_;
  SharedNames names_;
  /// Each worker's tracks, by the bits in their length and then by start.
  std::vector<std::map<int, std::vector<Life>>> lives_;
  std::vector<std::vector<std::uint32_t>> outer_spans_;
  std::vector<trace::BoundFlow> flows_;

  Contents contents_;
  std::vector<Open> open_;  // the track itself first
};

}  // namespace stepscope::internal::analysis
