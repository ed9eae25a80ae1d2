// A source is anything besides the program's own calls that puts events into a recording.
//
// To add one, implement Source and list it in sources/built_in.cc. It may write ordinary events, or
// records of its own kinds through ThreadWriter::WriteExtension(), which an ExtensionDecoder reads.
// What it has to say about itself goes to Recorder::SetStatus().
#pragma once

#include <memory>
#include <vector>

#include "profiler/write/format.h"
#include "recording/metadata.h"

namespace stepscope::internal::profiler {

/// One reader's or one flight recorder's use of a source. Several may be running at once, and then
/// they share whatever lies behind them: all write to the one recording that is running.
///
/// The Recorder calls Start() once, Flush() any number of times, and Stop() once unless Start()
/// threw. A last Flush() follows Stop(). It holds no lock during these calls, and in a forked child
/// makes no call to a source that the parent started.
class Source {
 public:
  explicit Source(SourceId id) noexcept : id_(id) {}
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  /// Begins to write events. If it throws, the recording does not start. A source that the job can
  /// do without should note its failure in its status and return.
  virtual void Start() = 0;

  /// Writes all that it can of what it has held back, because the recording is about to be read. It
  /// adds to `status` whatever weakens this one reading. Several threads may call it at once.
  virtual void Flush(SourceStatus& status) = 0;

  /// Stops, and may wait for work that is under way. The recording still takes its records.
  virtual void Stop() noexcept = 0;

  [[nodiscard]] SourceId id() const noexcept { return id_; }

 private:
  SourceId id_;
};

/// They are started in this order, and stopped in the opposite one.
using Sources = std::vector<std::unique_ptr<Source>>;

}  // namespace stepscope::internal::profiler
