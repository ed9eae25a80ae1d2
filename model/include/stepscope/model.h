// Where a model's parameters, FLOPs, time and memory are, as TensorFlow's tfprof tells it.
//
//     stepscope::Model model(stepscope::Graph::Load("graph.pb"));
//     model.AddStep(0, session.RunWithFullTrace(request).run_metadata);
//     std::cout << ToText(model.Show(stepscope::ModelOptions::TimeAndMemory()));
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/graph.h"
#include "stepscope/model_report.h"
#include "stepscope/trace.h"

namespace stepscope {

/// A graph and what is known of its runs. The const calls may run at the same time. A call that
/// throws Error leaves the model as it was.
class STEPSCOPE_API Model {
 public:
  /// The graph may hold any op. Its collection kTrainableVariables and its nodes' origins stand in
  /// for an op log.
  explicit Model(Graph graph);

  /// Reads tfprof's ProfileProto, as ToProfile() or TensorFlow serializes it.
  static Model FromProfile(std::string_view bytes);

  /// Reads a file of at most 2 GiB, recognised by its content: a GraphDef, binary or text, a
  /// profile, or a TensorBoard event file with a graph and any number of runs.
  static Model Load(const std::string& path);

  Model(Model&& other) noexcept;
  Model& operator=(Model&& other) noexcept;
  ~Model();

  /// Gives a tensor, "node" or "node:1", a shape that the graph leaves open, such as a batch size.
  /// A model from a profile has no graph for this.
  void SetShape(const std::string& tensor, const Shape& shape);

  /// Adds a serialized RunMetadata. Throws Error if it is of another graph, or the step is taken.
  void AddStep(std::int64_t step, std::string_view run_metadata);

  /// Adds the RunMetadata in a file as the step after the last, or those in an event file as the
  /// steps that it gives. If one of them is refused, those before it stay.
  void LoadSteps(const std::string& path);

  /// Adds a serialized OpLogProto: FLOP counts, tags and the Python stacks that made the nodes.
  void AddOpLog(std::string_view op_log);
  void LoadOpLog(const std::string& path);

  /// In order.
  [[nodiscard]] std::vector<std::int64_t> steps() const;

  [[nodiscard]] ModelReport Show(const ModelOptions& options) const;

  /// When each accounted node ran, and the memory in use on each device: in `options.step`, or in
  /// all steps. Of the names, only the show and hide regexes apply. Save() of export.h writes it.
  [[nodiscard]] Trace Timeline(const ModelOptions& options = {}) const;

  [[nodiscard]] ModelAdvice Advise() const;

  /// All that the reports are made from, as tfprof's ProfileProto.
  [[nodiscard]] std::string ToProfile() const;
  void Save(const std::string& path) const;

 private:
  class State;
  explicit Model(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace stepscope
