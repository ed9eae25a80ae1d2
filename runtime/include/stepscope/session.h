// Runs TensorFlow graphs on the CPU, with every op and allocation recorded by the profiler.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/context.h"
#include "stepscope/graph.h"
#include "stepscope/saved_model.h"
#include "stepscope/tensor.h"

namespace stepscope {

/// Tensors are named "node" or "node:1".
struct RunRequest {
  std::map<std::string, Tensor> feeds{};  ///< Values that take the place of tensors of the graph.
  std::vector<std::string> fetches{};     ///< Tensors to return.
  std::vector<std::string> targets{};     ///< Nodes to run for their effect.

  /// Asked on the calling thread, between nodes and at most every 50 ms. If it says yes or throws,
  /// the run ends with kCancelled once the nodes that have begun are done.
  std::function<bool()> should_cancel{};
};

struct TracedRun {
  std::vector<Tensor> fetched;
  std::string run_metadata;  ///< TensorFlow's RunMetadata, serialized.
};

/// A graph and the values of its variables. It may be run from several threads at once.
class STEPSCOPE_API Session {
 public:
  /// With devices and threads of its own.
  explicit Session(Graph graph, const ContextOptions& options = {});

  /// With the devices, threads, functions and seed of a context, which it may outlive.
  Session(Graph graph, const Context& context);

  /// Restores the model's variables too. Feed and fetch the tensors of its `inputs` and `outputs`.
  explicit Session(const SavedModel& model, const ContextOptions& options = {});

  Session(Session&& other) noexcept;
  Session& operator=(Session&& other) noexcept;
  ~Session();

  [[nodiscard]] const Graph& graph() const;

  /// Runs the nodes that the request needs, and no others, and returns its fetches in order.
  /// Throws Error, naming the node at fault; ops that the runtime lacks are listed all at once.
  ///
  /// The run is a span of level 1, and each op in it a span "name:type" of level 2. It is also a
  /// Step, unless the calling thread has one open.
  std::vector<Tensor> Run(const RunRequest& request);

  /// The same, with each node's time and memory and the graph that was executed.
  TracedRun RunWithFullTrace(const RunRequest& request);

  /// The value of each of the graph's variables, by the name of its node. Throws Error if one has
  /// none. A run on another thread may change some before they are read, and some after.
  std::map<std::string, Tensor> ReadVariables();

  /// Writes those as WriteCheckpoint() does.
  void Save(const std::string& prefix);

  /// Sets each variable to the tensor of its name in a checkpoint, which is given as for a
  /// CheckpointReader. With `keys`, sets only those variables, to the tensors that it names. Throws
  /// Error, naming the variable and the tensor, and then changes none.
  void Restore(const std::string& checkpoint, const std::map<std::string, std::string>& keys = {});

 private:
  class State;
  std::unique_ptr<State> state_;
};

}  // namespace stepscope
