#include "stepscope/client.h"

#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <filesystem>
#include <future>
#include <limits>

#include <protozero/pbf_writer.hpp>

#include "base/clock.h"
#include "base/errors.h"
#include "base/file.h"
#include "base/invalid_argument.h"
#include "base/wire_message.h"
#include "proto/service_fields.h"
#include "service/channel.h"
#include "service/monitor_wire.h"
#include "service/option_tables.h"

namespace stepscope {
namespace {

namespace fields = internal::proto::tf_service;
namespace fs = std::filesystem;
using internal::base::WireMessage;
using internal::service::Channel;
using protozero::pbf_writer;

std::uint64_t CheckedMillis(std::chrono::milliseconds duration) {
  if (duration.count() < 1 || duration > std::chrono::hours(24)) {
    throw internal::base::InvalidArgument("a duration is from 1 ms to a day, not {} ms",
                                          duration.count());
  }
  return static_cast<std::uint64_t>(duration.count());
}

// Where a server that writes its own file is told to write it. That is removed at the end.
class ServersFile {
 public:
  explicit ServersFile(const std::string& directory) {
    static std::atomic<int> captures{0};
    std::error_code ignored;
    root = directory.empty() ? fs::temp_directory_path(ignored) : fs::absolute(directory, ignored);
    if (root.empty())
      root = "/tmp";  // with none, the server would write into its working directory
    session = fmt::format("stepscope-capture-{}-{}-{}", internal::base::UnixNanos(), getpid(),
                          captures++);
  }
  ServersFile(const ServersFile&) = delete;
  ServersFile& operator=(const ServersFile&) = delete;
  ~ServersFile() {
    std::error_code ignored;
    fs::remove(path(), ignored);
    fs::remove(root / session, ignored);
  }

  [[nodiscard]] fs::path path() const {
    return root / session / (std::string(kHost) + ".xplane.pb");
  }

  static constexpr const char* kHost = "capture";
  fs::path root;
  std::string session;
};

std::string ProfileRequest(CaptureOptions capture, const ServersFile* file) {
  CheckOptions(internal::service::TableOf(capture), "a capture");
  const std::uint64_t millis = CheckedMillis(capture.duration);
  std::string bytes;
  pbf_writer request(bytes);
  {
    pbf_writer options(request, fields::ProfileRequest::kOptions);
    options.add_bool(fields::ProfileOptions::kDatasetOps, true);
    options.add_int32(fields::ProfileOptions::kHostLevel, capture.level);
    options.add_uint32(fields::ProfileOptions::kDeviceLevel, capture.gpu ? 1 : 0);
    options.add_uint32(fields::ProfileOptions::kVersion, 1);
    options.add_bool(fields::ProfileOptions::kHloProto, true);
    options.add_int64(fields::ProfileOptions::kStartUnixNs, capture.start_unix_ns);
    if (file != nullptr) options.add_uint64(fields::ProfileOptions::kDurationMs, millis);
  }
  request.add_bool(fields::ProfileRequest::kEmitXSpace, true);
  if (file == nullptr) return bytes;
  request.add_uint64(fields::ProfileRequest::kDurationMs, millis);
  request.add_string(fields::ProfileRequest::kRepositoryRoot, file->root.native());
  request.add_string(fields::ProfileRequest::kSessionId, file->session);
  request.add_string(fields::ProfileRequest::kHostName, ServersFile::kHost);
  return bytes;
}

template <typename Read>
auto ReadReply(const Channel& channel, const Read& read) {
  return internal::base::WithContext(
      [&] { return channel.address().ToString() + " sent an answer that makes no sense"; }, read);
}

// Its bytes are empty if the reply has none.
CapturedTrace TraceIn(const Channel& channel, std::string_view bytes) {
  const WireMessage reply = ReadReply(channel, [&] { return WireMessage(bytes); });
  if (reply.Unsigned(fields::ProfileResponse::kEmptyTrace) != 0) {
    throw channel.Failure(ErrorCode::kNotFound,
                          "gave an empty trace: the job recorded nothing in that time");
  }
  if (const std::string_view xspace = reply.Bytes(fields::ProfileResponse::kXSpace);
      !xspace.empty()) {
    return {.bytes = std::string(xspace)};
  }
  for (const std::string_view item : reply.Repeated(fields::ProfileResponse::kToolData)) {
    const WireMessage tool = ReadReply(channel, [&] { return WireMessage(item); });
    if (tool.Bytes(fields::ToolData::kName) == fields::kXSpaceTool)
      return {.bytes = std::string(tool.Bytes(fields::ToolData::kData))};
  }
  return {.bytes = std::string(reply.Bytes(fields::ProfileResponse::kEncodedTrace)),
          .is_xspace = false};
}

CapturedTrace CapturePast(const Channel& channel, std::chrono::nanoseconds last) {
  if (last.count() <= 0)
    throw internal::base::InvalidArgument("the time to look back must be above 0");
  std::string request;
  pbf_writer(request).add_int64(fields::SnapshotRequest::kLastNs, last.count());
  CapturedTrace trace = TraceIn(channel, channel.Call(fields::kGetSnapshot, std::move(request)));
  if (trace.bytes.empty()) throw channel.Failure(ErrorCode::kNotFound, "gave an empty snapshot");
  return trace;
}

ClientOptions CheckedForClient(ClientOptions options) {
  CheckOptions(internal::service::TableOf(options), "a client");
  return options;
}

}  // namespace

Client::Client(const std::string& address, const ClientOptions& options)
    : channel_(std::make_unique<Channel>(address, CheckedForClient(options))) {}
Client::Client(Client&& other) noexcept = default;
Client& Client::operator=(Client&& other) noexcept = default;
Client::~Client() = default;

CapturedTrace Client::Capture(const CaptureOptions& options) const {
  if (options.last) return CapturePast(*channel_, *options.last);
  const ServersFile file(options.shared_directory);
  std::string request = ProfileRequest(options, &file);
  const std::chrono::nanoseconds delay(
      std::max(options.start_unix_ns, internal::base::UnixNanos()) - internal::base::UnixNanos());
  CapturedTrace trace = TraceIn(
      *channel_, channel_->Call(fields::kProfile, std::move(request), delay + options.duration));
  if (!trace.bytes.empty()) return trace;
  if (std::error_code ignored; !fs::is_regular_file(file.path(), ignored)) {
    throw channel_->Failure(
        ErrorCode::kFailedPrecondition,
        fmt::format(
            "kept the trace on its own disk, which cannot be seen from here; fetch it from {}",
            file.path().native()));
  }
  return {.bytes = internal::base::ReadFile(file.path(), std::numeric_limits<std::int32_t>::max())};
}

MonitorFigures Client::Monitor(std::chrono::milliseconds duration, int level) const {
  if (level != 1 && level != 2)
    throw internal::base::InvalidArgument("the monitor's level is 1 or 2, not {}", level);
  std::string bytes;
  pbf_writer request(bytes);
  request.add_uint64(fields::MonitorRequest::kDurationMs, CheckedMillis(duration));
  request.add_int32(fields::MonitorRequest::kLevel, level);
  const std::string reply = channel_->Call(fields::kMonitor, bytes, duration);
  const std::string_view figures = ReadReply(
      *channel_, [&] { return WireMessage(reply).Bytes(fields::MonitorResponse::kFigures); });
  if (figures.empty())
    throw channel_->Failure(ErrorCode::kUnimplemented,
                            "is no stepscope server: its answer has no figures");
  return ReadReply(*channel_, [&] { return internal::service::ParseFigures(figures); });
}

void Client::StartContinuousProfiling(int level) const {
  std::ignore = channel_->Call(fields::kStartContinuous, ProfileRequest({.level = level}, nullptr));
}

void Client::StopContinuousProfiling() const {
  std::ignore = channel_->Call(fields::kStopContinuous, {});
}

std::vector<CaptureOutcome> CaptureAll(const std::vector<std::string>& addresses,
                                       CaptureOptions capture, const ClientOptions& client) {
  // Long enough to have reached them all.
  if (addresses.size() > 1 && capture.start_unix_ns == 0) {
    capture.start_unix_ns = internal::base::UnixNanos() + 300'000'000 +
                            (static_cast<std::int64_t>(addresses.size()) * 2'000'000);
  }
  std::vector<std::future<CapturedTrace>> captures;
  captures.reserve(addresses.size());
  for (const std::string& address : addresses) {
    captures.push_back(
        std::async(std::launch::async, [&] { return Client(address, client).Capture(capture); }));
  }
  std::vector<CaptureOutcome> outcomes(addresses.size());
  for (std::size_t i = 0; i < outcomes.size(); ++i) {
    outcomes[i].address = addresses[i];
    try {
      outcomes[i].trace = captures[i].get();
    } catch (const Error& error) {
      outcomes[i].error = error;
    }
  }
  return outcomes;
}

}  // namespace stepscope
