// How a source's own kinds of record become part of a Trace. The decoder knows none of them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>

#include "recording/metadata.h"
#include "recording/records.h"
#include "recording/snapshot_clock.h"
#include "stepscope/trace.h"

namespace stepscope::internal::recording {

/// Its words come from a file, and so may be anything.
struct ExtensionRecord {
  std::uint8_t type = 0;  ///< See ExtensionKind.
  StringId name = 0;
  Word start = 0;  ///< In ticks, as is `end`. Either may lie outside the trace's time.
  Word end = 0;
  std::span<const Word>
      payload;  ///< It is valid only during the call. Later versions may add words.
};

/// Reads the records of one source into one trace, which it borrows.
class ExtensionDecoder {
 public:
  /// What is not read is counted among the trace's losses.
  enum class Outcome : std::uint8_t { kRead, kDamaged, kUnknownType };

  ExtensionDecoder() = default;
  ExtensionDecoder(const ExtensionDecoder&) = delete;
  ExtensionDecoder& operator=(const ExtensionDecoder&) = delete;
  virtual ~ExtensionDecoder() = default;

  /// One thread's records come in the order that it wrote them, and threads in any order.
  virtual Outcome Add(const ExtensionRecord& record, const SnapshotClock& clock) = 0;

  /// Called once, when the trace has all its spans but is not sorted yet. `earlier` says what is to
  /// become of events that began before the trace did.
  virtual void Finish(const SourceStatus& status, Earlier earlier) = 0;
};

/// For each source, what makes its decoder for a trace.
using ExtensionDecoders =
    std::map<SourceId, std::function<std::unique_ptr<ExtensionDecoder>(Trace&)>>;

/// Those of stepscope's own sources.
ExtensionDecoders BuiltInDecoders();

}  // namespace stepscope::internal::recording
