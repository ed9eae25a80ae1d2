#include "stepscope/diff.h"

#include "cli/commands.h"
#include "cli/terminal.h"
#include "cli/trace/inputs.h"
#include "stepscope/html.h"

namespace stepscope::internal::cli {

int PrintDiff(const DiffCommandOptions& options) {
  std::vector<std::string> paths = options.base;
  paths.insert(paths.end(), options.changed.begin(), options.changed.end());
  CheckStandardInput(paths);
  const std::vector<MeasuredRun> base = LoadRuns(options.base, options.inputs, options.step_name);
  const Diff diff =
      Compare(base, LoadRuns(options.changed, options.inputs, options.step_name), options.diff);
  WarnUnlessShown(diff.warnings, options.format);

  constexpr std::size_t kRowsToRead = 10;
  const ReportView view{
      .top = options.top.value_or(options.format == OutputFormat::kJson ? 0 : kRowsToRead),
      .width = OutputWidth()};
  if (options.format == OutputFormat::kHtml) {
    PrintResult(ToHtml(diff, TitleOf(options.base) + " against " + TitleOf(options.changed)));
  } else if (options.format == OutputFormat::kJson) {
    PrintResult(ToJson(diff, view));
  } else {
    PrintResult(options.format == OutputFormat::kMarkdown ? ToMarkdown(diff, view)
                                                          : ToText(diff, view));
  }
  return diff.verdict() == Verdict::kSlower ? 1 : 0;
}

}  // namespace stepscope::internal::cli
