#include <charconv>

#include "base/invalid_argument.h"
#include "base/quantities.h"
#include "cli/flags/flags.h"

namespace stepscope::internal::cli {
namespace {

using base::ParseDuration;
using base::ParseSize;

// "7", "7-9" or "7-", as the first and the last.
std::pair<std::int64_t, std::int64_t> ParseStepRange(std::string_view text) {
  std::int64_t first = 0;
  auto parsed = std::from_chars(text.begin(), text.end(), first);
  std::int64_t last = first;
  if (parsed.ec == std::errc() && parsed.ptr != text.end() && *parsed.ptr == '-') {
    last = std::numeric_limits<std::int64_t>::max();
    if (++parsed.ptr != text.end()) parsed = std::from_chars(parsed.ptr, text.end(), last);
  }
  if (parsed.ec != std::errc() || parsed.ptr != text.end() || last < first) {
    throw base::InvalidArgument("'{}' is not a step or a range of steps such as 7, 7-9 or 7-",
                                text);
  }
  return {first, last};
}

void AddReading(CLI::App& command, TraceInputs& inputs) {
  AddParsed(command, "--steps", "N[-M]", inputs.steps, ParseStepRange,
            "Only these steps, by the trace's own numbers");
  AddParsed(command, "--from", "TIME", inputs.from_ns, ParseDuration,
            "Only from this long after the trace's start, as in 20ms");
  AddParsed(command, "--to", "TIME", inputs.to_ns, ParseDuration, "Only until this long after it");
  AddChoice(command, "--align", inputs.align_starts, {{"clock", false}, {"start", true}},
            "Merge by the traces' clocks, or start them together");
  AddNumber(command, "--max-nesting", inputs.limits.max_nesting, "How deep JSON may nest",
            WholeNumber(1));
  AddParsed(command, "--max-string", "SIZE=64M", inputs.limits.max_string_bytes, ParseSize,
            "How long a JSON string may be");
  AddParsed(command, "--max-unpacked", "SIZE", inputs.limits.max_unpacked_bytes, ParseSize,
            "How much a gzipped file may unpack to");
}

void AddTraceInputs(CLI::App& command, TraceInputs& inputs) {
  command
      .add_option("TRACE", inputs.paths,
                  "A file, a log directory or - for stdin; several are merged")
      ->type_name("")
      ->required();
  AddReading(command, inputs);
}

void AddTop(CLI::App& command, std::optional<std::size_t>& top, const std::string& help) {
  AddParsed(
      command, "--top", "N", top, [](const std::string& text) { return std::stoul(text); }, help)
      ->transform(WholeNumber(0));
}

void AddFormats(CLI::App& command, OutputFormat& format,
                std::vector<std::pair<std::string, OutputFormat>> more) {
  more.insert(more.begin(), {{"text", OutputFormat::kText},
                             {"json", OutputFormat::kJson},
                             {"html", OutputFormat::kHtml}});
  AddChoice(command, "--format", format, more, "How to print the results");
}

void AddStepName(CLI::App& command, std::string& name) {
  command.add_option("--step", name, "Take the spans of this name for the steps")
      ->type_name("NAME");
}

void AddReport(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("report", "Say where the time in a trace went");
  auto& options = OptionsOf<ReportCommandOptions>(command);
  AddTop(command, options.top, "Rows of each table to show; 0 for all");
  AddChoice(command, "--group-by", options.report.group_by,
            {{"name", GroupBy::kName},
             {"op", GroupBy::kOpType},
             {"layer", GroupBy::kLayer},
             {"category", GroupBy::kCategory},
             {"thread", GroupBy::kThread},
             {"device", GroupBy::kDevice}},
            "What a row stands for");
  command.add_flag("--tree", options.report.tree, "Show the call tree")->excludes("--group-by");
  command.add_option("--match", options.report.name_pattern, "Only spans with this in their name")
      ->type_name("REGEX");
  command
      .add_option("--track", options.report.track_pattern,
                  "Only tracks with this in their process/thread name")
      ->type_name("REGEX");
  AddFormats(command, options.format, {{"csv", OutputFormat::kCsv}});
  AddTraceInputs(command, options.inputs);
  command.callback([&options] { PrintReport(options); });
}

void AddExplain(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("explain", "Say which step was slow, and why");
  auto& options = OptionsOf<ExplainCommandOptions>(command);
  AddStepName(command, options.explain.step_name);
  AddParsed(command, "--slow", "FACTOR", options.explain.slow_factor, base::ParseFactor,
            "Call a step slow past this many times the median, as in 1.2x");
  AddTop(command, options.top, "Slow steps to show; 0 for all");
  AddFormats(command, options.format, {});
  AddTraceInputs(command, options.inputs);
  command.callback([&options] { PrintExplanation(options); });
}

void AddDiff(CLI::App& app, int& status) {
  CLI::App& command =
      *app.add_subcommand("diff", "Say whether a change made a job slower; exit 1 if so");
  auto& options = OptionsOf<DiffCommandOptions>(command);
  command.add_option("--base", options.base, "The runs before the change: files or directories")
      ->type_name("TRACE")
      ->required();
  command.add_option("--new", options.changed, "The runs after it")->type_name("TRACE")->required();
  AddParsed(command, "--threshold", "SHARE=5%", options.diff.threshold, base::ParseShare,
            "The least change that matters");
  AddParsed(command, "--noise", "SHARE=5%", options.diff.assumed_noise, base::ParseShare,
            "How much identical runs differ, until the runs show it");
  AddStepName(command, options.step_name);
  AddTop(command, options.top, "Rows of each table to show; 0 for all");
  AddFormats(command, options.format, {{"markdown", OutputFormat::kMarkdown}});
  AddReading(command, options.inputs);
  command.callback([&options, &status] { status = PrintDiff(options); });
}

void AddConvert(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("convert", "Convert, merge and cut traces");
  auto& options = OptionsOf<ConvertOptions>(command);
  AddTraceOutputs(command, options.outputs);
  AddTraceInputs(command, options.inputs);
  command.callback([&options] { Convert(options); });
}

}  // namespace

void AddTraceCommands(CLI::App& app, int& status) {
  AddReport(app);
  AddExplain(app);
  AddDiff(app, status);
  AddConvert(app);
}

}  // namespace stepscope::internal::cli
