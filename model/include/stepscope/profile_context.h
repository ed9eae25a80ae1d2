// Traces chosen steps of a session, reports on them, and saves a profile for `stepscope model`.
//
//     stepscope::ProfileContext profiling(session.graph(), {.directory = "profiles",
//                                                           .trace_steps = {10, 11, 12}});
//     profiling.AddReport(stepscope::ModelOptions::TimeAndMemory(), {12});
//     for (int i = 0; i < steps; ++i) profiling.Run(session, request);
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/model.h"

namespace stepscope {

struct ProfileContextOptions {
  std::string directory;  ///< Created if need be.

  /// Steps count from 0, one for each run through the context.
  std::set<std::int64_t> trace_steps{};

  /// After each of these, all that was traced so far is saved as "profile_<step>". If there are
  /// none, that is done after the last step that is traced.
  std::set<std::int64_t> save_steps{};
};

/// One thread at a time may use it.
class STEPSCOPE_API ProfileContext {
 public:
  using ReportHandler = std::function<void(std::int64_t step, const ModelReport& report)>;

  /// Throws Error for a negative step or a directory that cannot be written.
  ProfileContext(Graph graph, ProfileContextOptions options);

  /// Traces these steps too, and after each gives `handler` the report on that step alone. With no
  /// handler, its text is saved as "<view>_<step>.txt". Throws Error for bad options.
  void AddReport(ModelOptions options, std::set<std::int64_t> steps, ReportHandler handler = {});

  /// These add the next step to `trace_steps` or to `save_steps`.
  void TraceNextStep() { options_.trace_steps.insert(next_step_); }
  void SaveAfterNextStep() { options_.save_steps.insert(next_step_); }

  /// Runs the next step on a Session, as its Run() does. A run that throws is not a step. Trouble
  /// with a report or a file never costs the run its results: it goes to errors().
  template <typename Session, typename Request>
  auto Run(Session& session, const Request& request) -> decltype(session.Run(request)) {
    if (!options_.trace_steps.contains(next_step_)) {
      auto fetched = session.Run(request);
      EndStep({});
      return fetched;
    }
    auto run = session.RunWithFullTrace(request);
    EndStep(run.run_metadata);
    return std::move(run.fetched);
  }

  [[nodiscard]] const Model& model() const { return model_; }

  /// A sentence for each step that could not be added and each file that could not be written.
  [[nodiscard]] const std::vector<std::string>& errors() const { return errors_; }

 private:
  struct Report {
    ModelOptions options;
    std::set<std::int64_t> steps;
    ReportHandler handler;
  };

  void EndStep(std::string_view run_metadata);

  Model model_;
  ProfileContextOptions options_;
  bool saves_after_last_trace_;
  std::vector<Report> reports_;
  std::vector<std::string> errors_;
  std::int64_t next_step_ = 0;
};

}  // namespace stepscope
