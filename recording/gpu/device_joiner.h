#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "recording/extension_decoder.h"
#include "recording/gpu/device_record.h"
#include "recording/gpu/launch_sites.h"
#include "stepscope/trace.h"

namespace stepscope::internal::recording {

/// Puts a GPU's work into a trace, linked to the calls, spans and steps that launched it. It takes
/// the records in any order.
class DeviceJoiner final : public ExtensionDecoder {
 public:
  /// Borrows `trace`.
  explicit DeviceJoiner(Trace& trace) : trace_(&trace) {}

  Outcome Add(const ExtensionRecord& stored, const SnapshotClock& clock) override;

  /// Work that was launched before the trace ended makes the trace longer.
  void Finish(const SourceStatus& status, Earlier earlier) override;

 private:
  struct Work {
    DeviceRecordType type;
    StringId name;
    std::int64_t start_ns;
    std::int64_t end_ns;
    DeviceRecord record;
  };

  struct SpanOfCall {
    std::uint32_t correlation;
    std::int64_t seen_ns;
    std::int64_t span_start_ns;
  };

  struct Names {
    StringId shown = 0;
    Trace::Role role = Trace::Role::kKernel;
  };

  struct Shape {
    StringId grid, block, details;
  };

  void FindSpansOfCalls();
  const ApiCall* CallOf(const Work& work);
  std::vector<ApiCall>::const_iterator FirstCallFrom(std::uint32_t id);
  void Place(const Work& work, const ApiCall* call);
  void AddKernelArgs(const Work& work, const Names& names);
  void AddCopyArgs(const Work& work);
  void AddLaunchArgs(const ApiCall& call);
  const Names& NamesOf(StringId mangled);
  std::uint32_t StreamTrack(const DeviceRecord& record);
  std::uint32_t DeviceProcess(std::uint32_t device);
  std::uint32_t AsideTrack(const std::string& name);
  void Report(std::uint64_t unmatched, std::int64_t worst_skew_ns);
  void AddArg(std::string_view key, const Trace::Value& value);

  Trace* trace_;
  std::vector<ApiCall> calls_;
  std::size_t last_found_ = 0;
  std::vector<SpanOfCall> spans_of_calls_;
  std::deque<Work> work_;
  std::array<std::uint64_t, kDeviceLosses.size()> losses_{};
  const SourceStatus* status_ = nullptr;  // during Finish()

  std::map<std::uint32_t, std::uint32_t> processes_;               // by device
  std::map<std::array<std::uint32_t, 3>, std::uint32_t> streams_;  // by device, stream and context
  std::map<std::string, std::uint32_t> aside_tracks_;
  std::unordered_map<StringId, Names> names_;
  std::map<std::array<std::uint32_t, 9>, Shape> shapes_;
  std::vector<std::pair<const char*, StringId>> keys_;  // by the address of a literal
};

}  // namespace stepscope::internal::recording
