// Each command is a plain struct of options and a function that throws Error. Its flags, which
// fill the struct in, are in flags/.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepscope/client.h"
#include "stepscope/diff.h"
#include "stepscope/explain.h"
#include "stepscope/flight_recorder.h"
#include "stepscope/identity.h"
#include "stepscope/import.h"
#include "stepscope/report.h"

namespace stepscope::internal::cli {

enum class OutputFormat : std::uint8_t { kText, kJson, kCsv, kMarkdown, kHtml };

/// Where to save a trace, and how to print what comes with that.
struct TraceOutputs {
  std::string path;    ///< Empty for none.
  std::string logdir;  ///< Empty for none.
  OutputFormat format = OutputFormat::kText;
  std::size_t top = 20;

  [[nodiscard]] bool any() const { return !path.empty() || !logdir.empty(); }
};

/// Which traces to read, and which part of them.
struct TraceInputs {
  std::vector<std::string> paths;
  ReadOptions limits;
  bool align_starts = false;
  std::optional<std::pair<std::int64_t, std::int64_t>> steps;
  std::optional<std::int64_t> from_ns;
  std::optional<std::int64_t> to_ns;
};

struct ReportCommandOptions {
  TraceInputs inputs;
  ReportOptions report;
  OutputFormat format = OutputFormat::kText;
  std::optional<std::size_t> top;
};
void PrintReport(const ReportCommandOptions& options);

struct ExplainCommandOptions {
  TraceInputs inputs;
  ExplainOptions explain;
  OutputFormat format = OutputFormat::kText;
  std::optional<std::size_t> top;
};
void PrintExplanation(const ExplainCommandOptions& options);

struct DiffCommandOptions {
  std::vector<std::string> base;
  std::vector<std::string> changed;
  TraceInputs inputs;  ///< How to read each of those.
  std::string step_name;
  DiffOptions diff;
  OutputFormat format = OutputFormat::kText;
  std::optional<std::size_t> top;
};
/// Returns the exit status: 1 for slower, and otherwise 0.
int PrintDiff(const DiffCommandOptions& options);

struct ConvertOptions {
  TraceInputs inputs;
  TraceOutputs outputs;
};
void Convert(const ConvertOptions& options);

struct Connection {
  ClientOptions client;
  std::string token_file;
};

struct CaptureCommandOptions {
  std::vector<std::string> addresses;
  CaptureOptions capture;
  Connection connection;
  TraceOutputs outputs;
};
void Capture(const CaptureCommandOptions& options);

struct MonitorOptions {
  std::string address;
  std::chrono::milliseconds duration{1000};
  int level = 1;
  bool watch = false;
  std::int64_t count = 0;
  Connection connection;
  OutputFormat format = OutputFormat::kText;
};
void Monitor(const MonitorOptions& options);

struct RecordOptions {
  std::vector<std::string> command;
  FlightRecorderOptions flight{.bytes = std::size_t{128} << 20U, .gpu = {.enabled = true}};
  Identity identity;

  /// The names of the options that flags have set. Only these override inherited variables.
  std::set<std::string_view> given;

  TraceOutputs outputs;
};
/// Returns the command's exit status.
int Record(const RecordOptions& options);

}  // namespace stepscope::internal::cli
