// The methods of tensorflow.ProfilerService and the field numbers of its messages. Fields from 1000
// on are our own.
#pragma once

#include <cstdint>
#include <string_view>

namespace stepscope::internal::proto::tf_service {

inline constexpr std::string_view kPrefix = "/tensorflow.ProfilerService/";
inline constexpr std::string_view kProfile = "Profile", kTerminate = "Terminate",
                                  kMonitor = "Monitor",
                                  kStartContinuous = "StartContinuousProfiling",
                                  kStopContinuous = "StopContinuousProfiling",
                                  kGetSnapshot = "GetSnapshot";

/// The tool whose data is an XSpace.
inline constexpr std::string_view kXSpaceTool = "xplane.pb";

struct ProfileRequest {
  static constexpr std::uint32_t kDurationMs = 1, kTools = 3, kOptions = 4, kRepositoryRoot = 5,
                                 kSessionId = 6, kHostName = 7, kEmitXSpace = 9;
};

struct ProfileOptions {
  static constexpr std::uint32_t kDatasetOps = 1, kHostLevel = 2, kDeviceLevel = 3, kVersion = 5,
                                 kHloProto = 7, kStartUnixNs = 8, kDurationMs = 9;
};

struct ProfileResponse {
  static constexpr std::uint32_t kEncodedTrace = 3, kToolData = 6, kEmptyTrace = 7, kXSpace = 8;
};

struct ToolData {
  static constexpr std::uint32_t kName = 1, kData = 2;
};

struct TerminateRequest {
  static constexpr std::uint32_t kSessionId = 1;
};

struct SnapshotRequest {
  static constexpr std::uint32_t kLastNs = 1000;
};

struct MonitorRequest {
  static constexpr std::uint32_t kDurationMs = 1, kLevel = 2, kTimestamp = 3;
};

struct MonitorResponse {
  static constexpr std::uint32_t kData = 1, kResult = 10, kFigures = 1000;
};

struct MonitorResult {
  static constexpr std::uint32_t kType = 1, kStepMeanMs = 4, kStepMinMs = 5, kStepMaxMs = 6;
  static constexpr std::int32_t kTypeWithSteps = 3;
};

}  // namespace stepscope::internal::proto::tf_service
