#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "stepscope/model_report.h"

namespace stepscope::internal::cli {

struct ModelCommandOptions {
  std::string graph;
  std::string signature;   ///< Of a SavedModel; empty for the default.
  std::int64_t batch = 0;  ///< For its inputs; 0 if it is not given.
  std::vector<std::string> run_metadata;
  std::string op_log;
  std::vector<std::string> shapes;  ///< Each "tensor=1,2,3".

  std::optional<ModelOptions> preset;
  std::map<std::string, std::string> settings;  ///< For ModelOptions::Set(), after the preset.
  bool advise = false;

  OutputFormat format = OutputFormat::kText;
  std::string proto;
  std::string timeline;
  std::string pprof;
  std::string profile;
};
void AnalyzeModel(const ModelCommandOptions& options);

}  // namespace stepscope::internal::cli
