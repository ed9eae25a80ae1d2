#include "stepscope/profile_context.h"

#include "base/file.h"
#include "base/invalid_argument.h"
#include "model/options.h"

namespace stepscope {
namespace {

void CheckSteps(const std::set<std::int64_t>& steps) {
  if (!steps.empty() && *steps.begin() < 0)
    throw internal::base::InvalidArgument("steps count from 0, so there is no step {}",
                                          *steps.begin());
}

}  // namespace

ProfileContext::ProfileContext(Graph graph, ProfileContextOptions options)
    : model_(std::move(graph)),
      options_(std::move(options)),
      saves_after_last_trace_(options_.save_steps.empty()) {
  CheckSteps(options_.trace_steps);
  CheckSteps(options_.save_steps);
  if (options_.directory.empty())
    throw internal::base::InvalidArgument("a profile context needs a directory");
  internal::base::CreateDirectories(options_.directory);
  internal::base::CheckWritable(options_.directory + "/profile_0");
}

void ProfileContext::AddReport(ModelOptions options, std::set<std::int64_t> steps,
                               ReportHandler handler) {
  internal::model::CheckOptions(options);
  CheckSteps(steps);
  options_.trace_steps.insert(steps.begin(), steps.end());
  reports_.push_back(
      {.options = std::move(options), .steps = std::move(steps), .handler = std::move(handler)});
}

void ProfileContext::EndStep(std::string_view run_metadata) {
  const std::int64_t step = next_step_++;
  const auto attempt = [&](const auto& action) {
    try {
      action();
    } catch (const Error& error) {
      errors_.push_back(fmt::format("step {}: {}", step, error.what()));
    }
  };
  const bool was_traced = options_.trace_steps.contains(step);
  if (was_traced) attempt([&] { model_.AddStep(step, run_metadata); });
  if (options_.save_steps.contains(step) ||
      (saves_after_last_trace_ && was_traced && step == *options_.trace_steps.rbegin())) {
    attempt([&] { model_.Save(fmt::format("{}/profile_{}", options_.directory, step)); });
  }
  for (Report& wanted : reports_) {
    if (!wanted.steps.contains(step)) continue;
    wanted.options.step = step;
    attempt([&] {
      const ModelReport report = model_.Show(wanted.options);
      if (wanted.handler) return wanted.handler(step, report);
      internal::base::WriteFile(
          fmt::format("{}/{}_{}.txt", options_.directory, NameOf(wanted.options.view), step),
          ToText(report));
    });
  }
}

}  // namespace stepscope
