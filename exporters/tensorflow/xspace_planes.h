// Which of a trace's lines go into which XSpace, and onto which of its planes.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "exporters/tensorflow/timeline.h"
#include "stepscope/trace.h"

namespace stepscope::internal::exporters {

/// Never empty, hidden or a path.
std::string HostAsFileName(std::string_view host);

/// The processes that make one XSpace.
struct Origin {
  std::string host;  ///< Fit for a file name: XProf wants that and the XSpace to agree on it.
  std::optional<std::int64_t> rank{};
  std::vector<bool> has_process{};
  bool first = true;  ///< It carries what belongs to the whole trace, such as loss.
};

Origin WholeTrace(const Trace& trace);

/// One for each rank, with its children, and for each other host or merged input. There is at least
/// one, and no two have the same `host`.
std::vector<Origin> OriginsOf(const Trace& trace);

/// Borrows from a trace and its timeline.
struct XSpacePlane {
  struct Line {
    const Timeline::Line* events;
    std::int64_t id;
    std::string name;
  };
  std::uint32_t id = 0;
  std::string name;
  const Trace::Process* process = nullptr;  ///< The one that its stats describe, if any.
  bool is_derived = false;                  ///< It holds only the derived tracks of its process.
  bool is_shared = false;                   ///< It holds other processes than that one too.
  std::vector<Line> lines{};
};

/// If a trace's only steps are those that XProf once derived, it cannot derive them again. It takes
/// the trace as it left it: every plane must know this stat, and its own lines must keep their ids.
inline constexpr std::string_view kGroupKey = "group_id";
bool WasGroupedByXProf(const Trace& trace);

/// The host plane comes first, even if it is empty, and no other plane is empty: XProf fails
/// otherwise.
std::vector<XSpacePlane> ArrangePlanes(const Trace& trace, const Timeline& timeline,
                                       const Origin& origin);

}  // namespace stepscope::internal::exporters
