#include <algorithm>
#include <exception>
#include <filesystem>
#include <string>
#include <utility>

#include <fmt/core.h>

#include "base/file.h"
#include "cli/interruption.h"
#include "cli/runtime/commands.h"
#include "cli/runtime/run_request.h"
#include "cli/runtime/serving.h"
#include "cli/trace/outputs.h"
#include "stepscope/checkpoint.h"
#include "stepscope/event_file.h"
#include "stepscope/profiler.h"
#include "stepscope/session.h"

namespace stepscope::internal::cli {
namespace {

struct LoadedModel {
  Session session;
  StepRequest request;
  std::map<std::string, std::string> checkpoint_keys{};  // a SavedModel's
};

LoadedModel Load(const RunOptions& options) {
  const ContextOptions context{
      .virtual_devices = {{static_cast<std::int64_t>(options.memory_limit)}},
      .inter_op_threads = options.inter_op_threads,
      .intra_op_threads = options.intra_op_threads,
      .passes = options.passes};
  if (!SavedModel::IsAt(options.model)) {
    Graph graph = Graph::Load(options.model);
    CheckOutputs(options.outputs);
    StepRequest request = RequestForGraph(graph, options);
    return {Session(std::move(graph), context), std::move(request)};
  }
  const SavedModel model = SavedModel::Load(
      options.model, options.signature.empty() ? SavedModel::kDefaultSignature : options.signature);
  CheckOutputs(options.outputs);
  StepRequest request = RequestForSignature(model, options);
  return {Session(model, context), std::move(request), model.checkpoint_keys};
}

// TensorFlow 2 names a tensor by its place among the model's objects, and we by its node.
void Restore(LoadedModel& model, const std::string& checkpoint) {
  const std::vector<CheckpointReader::Entry> entries = CheckpointReader(checkpoint).entries();
  const bool is_of_objects = std::ranges::count(entries, "_CHECKPOINTABLE_OBJECT_GRAPH",
                                                &CheckpointReader::Entry::name) > 0;
  if (!is_of_objects) model.checkpoint_keys.clear();
  model.session.Restore(checkpoint, model.checkpoint_keys);
}

void CheckCanSave(const std::string& prefix) {
  base::CreateDirectories(std::filesystem::absolute(prefix).parent_path());
  base::CheckWritable(prefix + ".index");
}

void SaveResults(LoadedModel& model, const std::vector<Tensor>& fetched,
                 const RunOptions& options) {
  for (std::size_t i = 0; i < fetched.size(); ++i) {
    const std::string& path = model.request.fetch_paths[i];
    if (!path.empty()) SaveNpy(fetched[i], path);
  }
  if (!options.save.empty()) model.session.Save(options.save);
}

void Profile(LoadedModel& model, const RunOptions& options) {
  Session& session = model.session;
  const RunRequest& request = model.request.run;
  Start(options.profiler);
  const std::string& logdir = options.outputs.logdir;
  TracedRun last;
  for (std::int64_t number = 0; number < options.steps && !Interrupted(); ++number) {
    const Step step("step", number);
    last = {};  // so that no step's peak includes the results of the one before
    if (number + 1 == options.steps && !logdir.empty()) {
      last = session.RunWithFullTrace(request);
    } else {
      last.fetched = session.Run(request);
    }
  }
  const Trace trace = Stop();

  std::exception_ptr failure;
  try {
    SaveResults(model, last.fetched, options);
    if (!last.run_metadata.empty()) {
      EventFileWriter events(logdir);
      events.AddGraph(session.graph().ToGraphDef());
      events.AddRunMetadata(fmt::format("step {}", options.steps - 1), last.run_metadata,
                            options.steps - 1);
    }
  } catch (const Error&) {
    failure = std::current_exception();  // the trace is still worth having
  }
  SaveAndReport(trace, options.outputs);
  if (failure) std::rethrow_exception(failure);
}

}  // namespace

void Run(const RunOptions& options) {
  SetIdentity(options.identity);
  LoadedModel model = Load(options);
  Session& session = model.session;
  const RunRequest& request = model.request.run;
  if (!options.save.empty()) CheckCanSave(options.save);
  for (const std::string& op : options.init) session.Run({.feeds = request.feeds, .targets = {op}});
  if (!options.restore.empty()) Restore(model, options.restore);

  const std::unique_ptr<Server> server = StartServing(options.serving, options.outputs.format);
  const bool profiles = server == nullptr || options.outputs.any();
  if (profiles) Profile(model, options);
  if (server == nullptr) return;
  std::vector<Tensor> fetched;
  for (std::int64_t number = profiles ? options.steps : 0; !Interrupted(); ++number) {
    const Step step("step", number);
    fetched.clear();
    fetched = session.Run(request);
  }
  SaveResults(model, fetched, options);
}

}  // namespace stepscope::internal::cli
