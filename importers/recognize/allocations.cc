#include <algorithm>
#include <cstdlib>
#include <vector>

#include <fmt/core.h>

#include "importers/recognize/args.h"
#include "importers/recognize/recognize.h"
#include "trace/conventions.h"

namespace stepscope::internal::importers {
namespace {

// Bounded, so that sums of a few cannot overflow whatever the file says.
std::optional<std::int64_t> ByteCount(const Trace& trace, Trace::ArgRange args,
                                      std::string_view key) {
  constexpr std::int64_t kMaxBytes = std::int64_t{1} << 56U;
  const std::optional<std::int64_t> bytes = IntegerArg(trace, args, key);
  return bytes ? std::optional(std::clamp(*bytes, -kMaxBytes, kMaxBytes)) : std::nullopt;
}

std::string PyTorchAllocator(std::int64_t device_type, std::int64_t device_id) {
  if (device_type == 0) return "cpu";
  return device_type == 1 ? fmt::format("cuda:{}", device_id)
                          : fmt::format("device type {}:{}", device_type, device_id);
}

void AddPyTorchAllocation(Trace& trace, std::uint32_t track, const Trace::Instant& event) {
  const std::optional<std::int64_t> bytes = ByteCount(trace, event.args, "Bytes");
  if (!bytes) return;
  const std::string allocator =
      PyTorchAllocator(IntegerArg(trace, event.args, "Device Type").value_or(0),
                       IntegerArg(trace, event.args, "Device Id").value_or(0));
  trace.allocations.push_back(
      {.time_ns = event.time_ns,
       .track = track,
       .allocator = trace.strings.Intern(allocator),
       .address = static_cast<std::uint64_t>(IntegerArg(trace, event.args, "Addr").value_or(0)),
       .bytes = std::abs(*bytes),
       .bytes_in_use = ByteCount(trace, event.args, "Total Allocated").value_or(-1),
       .freed = *bytes < 0,
       .source = Trace::Allocation::Source::kInstant});
}

}  // namespace

void AddTensorFlowAllocation(Trace& trace, std::uint32_t track, const Trace::Span& event,
                             Trace::Allocation::Source source) {
  const auto bytes = [&](std::string_view key) { return ByteCount(trace, event.args, key); };
  const std::optional<Trace::Value> allocator = trace.FindArg(event.args, "allocator_name");
  if (!allocator) return;
  const std::int64_t in_use = bytes("bytes_allocated").value_or(-1);
  const std::optional<std::int64_t> available = bytes("bytes_available");
  trace.allocations.push_back(
      {.time_ns = event.start_ns,
       .track = track,
       .allocator = trace.strings.Intern(trace.ToString(*allocator)),
       .address = static_cast<std::uint64_t>(IntegerArg(trace, event.args, "addr").value_or(0)),
       .bytes = bytes("allocation_bytes").value_or(bytes("requested_bytes").value_or(0)),
       .bytes_in_use = in_use,
       .bytes_limit = available && in_use >= 0 ? in_use + *available : 0,
       .freed = trace.strings[event.name] == trace::kDeallocationEvent,
       .source = source});
}

void RecognizeAllocations(Trace& trace) {
  const StringId allocation = trace.strings.Find(trace::kAllocationEvent);
  const StringId deallocation = trace.strings.Find(trace::kDeallocationEvent);
  const StringId pytorch = trace.strings.Find("[memory]");
  // A PyTorch trace that we wrote as XSpace has both its instants and the allocations made from
  // them.
  std::vector<bool> has_allocations(trace.tracks.size());
  for (const Trace::Allocation& event : trace.allocations) has_allocations[event.track] = true;

  for (std::uint32_t track = 0; track < trace.tracks.size(); ++track) {
    for (const Trace::Span& span : trace.tracks[track].spans) {
      if (span.name != 0 && (span.name == allocation || span.name == deallocation)) {
        AddTensorFlowAllocation(trace, track, span, Trace::Allocation::Source::kSpan);
      }
    }
    if (pytorch == 0 || has_allocations[track]) continue;
    for (const Trace::Instant& instant : trace.tracks[track].instants) {
      if (instant.name == pytorch) AddPyTorchAllocation(trace, track, instant);
    }
  }
}

}  // namespace stepscope::internal::importers
