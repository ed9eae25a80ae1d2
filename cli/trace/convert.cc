#include <algorithm>

#include "base/file.h"
#include "cli/commands.h"
#include "cli/terminal.h"
#include "cli/trace/inputs.h"
#include "cli/trace/outputs.h"
#include "stepscope/export.h"

namespace stepscope::internal::cli {

void Convert(const ConvertOptions& options) {
  const TraceOutputs& outputs = options.outputs;
  RequireOutputs(outputs);
  std::vector<TraceFormat> formats;
  if (!outputs.path.empty()) formats.push_back(FormatForPath(outputs.path));
  if (!outputs.logdir.empty()) formats.push_back(TraceFormat::kXSpace);
  // The log directory is made only once the input has been read, and the file may be meant to go in
  // it.
  if (outputs.logdir.empty()) base::CheckWritable(outputs.path);

  const ImportedTrace loaded = Load(options.inputs, true);
  CheckOutputs(outputs);
  for (const std::string& warning : loaded.trace.Warnings()) PrintWarning(warning);
  std::vector<std::string> notes = loaded.left_out;
  for (const TraceFormat format : formats) {
    for (const std::string& note : NotHeldBy(format, loaded.trace)) {
      if (std::ranges::count(notes, note) == 0) notes.push_back(note);
    }
  }
  for (const std::string& note : notes) PrintNote(note);
  SaveAndList(loaded.trace, outputs, notes);
}

}  // namespace stepscope::internal::cli
