#include <algorithm>
#include <filesystem>
#include <set>
#include <utility>

#include "base/errors.h"
#include "base/invalid_argument.h"
#include "base/readable.h"
#include "cli/commands.h"
#include "cli/runtime/serving.h"
#include "cli/terminal.h"
#include "cli/trace/outputs.h"
#include "stepscope/edit.h"
#include "stepscope/export.h"

namespace stepscope::internal::cli {
namespace {

// TensorFlow's clients take a list with commas, so this does too.
std::vector<std::string> SplitAddresses(const std::vector<std::string>& arguments) {
  std::vector<std::string> addresses;
  std::set<std::string> seen;
  for (const std::string& list : arguments) {
    for (std::size_t at = 0; at <= list.size();) {
      const std::size_t end = std::min(list.find(',', at), list.size());
      const std::string& address = addresses.emplace_back(list.substr(at, end - at));
      if (!seen.insert(address).second) throw base::InvalidArgument("{} is named twice", address);
      at = end + 1;
    }
  }
  return addresses;
}

struct Captured {
  Trace trace;
  HostXSpace file;
};

// Reading it is the proof that the file will be readable.
Captured Read(CaptureOutcome& outcome, const CaptureOptions& capture) {
  if (outcome.error) throw Error(*outcome.error);
  Trace trace =
      base::WithContext([&] { return outcome.address + " sent a trace that cannot be read"; },
                        [&] { return ParseTrace(outcome.trace.bytes).trace; });
  if (trace.tracks.empty() && trace.counters.empty() && trace.loss.dropped() == 0) {
    throw Error(ErrorCode::kNotFound,
                outcome.address + " gave an empty trace: the job recorded nothing in that time");
  }
  // Other servers send all that they have.
  const bool too_long = capture.last && trace.duration_ns - capture.last->count() > 1'000'000'000;
  if (too_long) CutTime(trace, trace.duration_ns - capture.last->count(), trace.duration_ns + 1);
  // The server's own bytes hold more for XProf than a Trace has a place for.
  std::string xspace = outcome.trace.is_xspace && !too_long
                           ? std::move(outcome.trace.bytes)
                           : Serialize(trace, TraceFormat::kXSpace);
  std::string host = trace.host.empty() ? outcome.address : trace.host + "_" + outcome.address;
  return {.trace = std::move(trace),
          .file = {.host = std::move(host), .xspace = std::move(xspace)}};
}

}  // namespace

void Capture(const CaptureCommandOptions& options) {
  const TraceOutputs& outputs = options.outputs;
  RequireOutputs(outputs);
  const std::vector<std::string> addresses = SplitAddresses(options.addresses);
  const ClientOptions client = OptionsFor(options.connection);
  for (const std::string& address : addresses)
    Client(address, client);  // a typing error wastes no capture
  CheckOutputs(outputs);
  CaptureOptions capture = options.capture;
  if (capture.shared_directory.empty()) {
    capture.shared_directory = outputs.logdir.empty()
                                   ? std::filesystem::absolute(outputs.path).parent_path().native()
                                   : outputs.logdir;
  }

  std::vector<MergeInput> parts;
  std::vector<HostXSpace> files;
  std::vector<std::string> failures;
  for (CaptureOutcome& outcome : CaptureAll(addresses, capture, client)) {
    try {
      Captured captured = Read(outcome, capture);
      parts.push_back({.trace = std::move(captured.trace), .label = outcome.address});
      files.push_back(std::move(captured.file));
    } catch (const Error& error) {
      if (addresses.size() == 1) throw;
      PrintError(failures.emplace_back(error.what()));
    }
  }
  if (!parts.empty()) SaveCaptured(Merge(std::move(parts)), files, failures, outputs);
  if (failures.empty()) return;
  throw Error(
      ErrorCode::kUnavailable,
      fmt::format("{} of {} failed{}", failures.size(), base::Counted(addresses.size(), "host"),
                  files.empty() ? "" : "; the others' traces are saved"));
}

}  // namespace stepscope::internal::cli
