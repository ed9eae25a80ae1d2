#include "stepscope/session.h"

#include <atomic>
#include <optional>
#include <utility>

#include "runtime/execution/cancellation.h"
#include "runtime/execution/metrics.h"
#include "runtime/execution/run_stats.h"
#include "runtime/session/executor.h"
#include "runtime/session/planner.h"
#include "runtime/session/session_variables.h"
#include "stepscope/checkpoint.h"
#include "stepscope/span.h"

namespace stepscope {

class Session::State {
 public:
  State(Graph graph, std::shared_ptr<internal::runtime::Engine> engine)
      : environment_{.engine = std::move(engine), .functions = graph.functions()},
        planner_(std::move(graph), {.environment = &environment_,
                                    .device = environment_.engine->devices().all().data()}) {}

  [[nodiscard]] internal::runtime::Planner& planner() { return planner_; }

  std::vector<Tensor> Run(const RunRequest& request, std::string* run_metadata) {
    std::optional<Step> step;
    if (!InStep()) step.emplace("run", next_step_++);
    STEPSCOPE_SPAN("Session.Run");
    try {
      std::vector<Tensor> fetched = PlanAndExecute(request, run_metadata);
      succeeded_.IncreaseBy(1);
      return fetched;
    } catch (...) {
      failed_.IncreaseBy(1);
      throw;
    }
  }

 private:
  std::vector<Tensor> PlanAndExecute(const RunRequest& request, std::string* run_metadata) {
    Subgraph ends{.outputs = request.fetches, .targets = request.targets};
    std::vector<Tensor> feeds;
    for (const auto& [name, tensor] : request.feeds) {
      ends.inputs.push_back(name);
      feeds.push_back(tensor);
    }
    const internal::runtime::Plan& plan = planner_.PlanFor(ends);
    internal::runtime::ThreadPool& pool = environment_.engine->inter_op_pool();
    const std::shared_ptr<internal::runtime::RunStats> context_stats = environment_.engine->stats();
    std::optional<internal::runtime::Cancellation> cancellation;
    internal::runtime::RunScope scope;
    if (request.should_cancel) scope.cancellation = &cancellation.emplace(request.should_cancel);
    if (run_metadata == nullptr && context_stats == nullptr)
      return Execute(plan, std::move(feeds), pool, scope);

    internal::runtime::RunStats stats;
    scope.stats = &stats;
    stats.AddGraph(planner_.ExecutedGraph(plan), false);
    std::vector<Tensor> fetched = Execute(plan, std::move(feeds), pool, scope);
    if (context_stats != nullptr) context_stats->AddAll(stats);
    if (run_metadata != nullptr) *run_metadata = stats.Export();
    return fetched;
  }

  internal::runtime::Environment environment_;
  internal::runtime::Planner planner_;
  std::atomic<std::int64_t> next_step_{0};
  const CounterCell succeeded_ = internal::runtime::RuntimeMetrics::Get().runs.Cell({"ok"});
  const CounterCell failed_ = internal::runtime::RuntimeMetrics::Get().runs.Cell({"error"});
};

Session::Session(Graph graph, const ContextOptions& options)
    : state_(std::make_unique<State>(std::move(graph),
                                     std::make_shared<internal::runtime::Engine>(options))) {}
Session::Session(Graph graph, const Context& context)
    : state_(std::make_unique<State>(std::move(graph), context.engine_)) {}
Session::Session(const SavedModel& model, const ContextOptions& options)
    : Session(model.graph, options) {
  if (!model.checkpoint_keys.empty()) Restore(model.checkpoint, model.checkpoint_keys);
  if (!model.initializers.empty()) Run({.targets = model.initializers});
}
Session::Session(Session&& other) noexcept = default;
Session& Session::operator=(Session&& other) noexcept = default;
Session::~Session() = default;

const Graph& Session::graph() const { return state_->planner().graph(); }

std::vector<Tensor> Session::Run(const RunRequest& request) {
  return state_->Run(request, nullptr);
}

TracedRun Session::RunWithFullTrace(const RunRequest& request) {
  TracedRun run;
  run.fetched = state_->Run(request, &run.run_metadata);
  return run;
}

std::map<std::string, Tensor> Session::ReadVariables() {
  return internal::runtime::ReadVariables(state_->planner());
}

void Session::Save(const std::string& prefix) {
  STEPSCOPE_SPAN_AS(span, "Checkpoint.Save");
  const std::map<std::string, Tensor> values = ReadVariables();
  std::size_t bytes = 0;
  for (const auto& [name, value] : values) bytes += value.bytes().size();
  span.Arg("prefix", prefix).Arg("bytes", bytes);
  WriteCheckpoint(prefix, values);
}

void Session::Restore(const std::string& checkpoint,
                      const std::map<std::string, std::string>& keys) {
  STEPSCOPE_SPAN("Checkpoint.Restore");
  internal::runtime::RestoreVariables(state_->planner(), checkpoint, keys);
}

}  // namespace stepscope
