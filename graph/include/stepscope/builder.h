// Builds graphs, and checks each node as it is added.
//
//     stepscope::GraphBuilder root;
//     auto x = root.Placeholder("x", DType::kFloat32, {Shape{kUnknownSize, 4}});
//     auto dense = root.Scope("dense");
//     auto w = dense.AddVariable("w", dense.Constant(MakeLiteral<float>({4, 2}, {0.5F})));
//     auto y = dense.Op("MatMul", {x, w.value});  // "dense/MatMul", float32, [?,2]
//
// One thread at a time may use a graph's builders and outputs.
#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <source_location>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/graph.h"

namespace stepscope {

namespace internal::graph {
struct GrowingGraph;
}

/// A node, and one of its outputs if it has any. It keeps its graph alive.
class STEPSCOPE_API Output {
 public:
  [[nodiscard]] const Graph& graph() const;
  [[nodiscard]] const Node& node() const;

  /// "node:0", for a feed or a fetch.
  [[nodiscard]] std::string name() const;

  /// Throws Error if there is no such output, or the node's op is not defined.
  [[nodiscard]] DType dtype() const;

  /// As much as is known before the graph runs.
  [[nodiscard]] PartialShape shape() const;

  /// Another output of the same node. Throws Error if there is none.
  Output operator[](std::size_t output) const;

 private:
  friend class GraphBuilder;
  Output(std::shared_ptr<const internal::graph::GrowingGraph> graph, std::size_t node,
         std::size_t output)
      : graph_(std::move(graph)), node_(node), output_(output) {}

  std::shared_ptr<const internal::graph::GrowingGraph> graph_;
  std::size_t node_;
  std::size_t output_;
};

/// The nodes of a resource variable.
struct GraphVariable {
  Output handle;
  Output value;
  Output initializer;
};

struct ImportOptions {
  /// Goes before every imported name, with a slash.
  std::string prefix{};

  /// Tensors of the imported graph, and what its nodes are to read in their place.
  std::map<std::string, Output> input_map{};

  /// Nodes and tensors of the imported graph, for Import() to return.
  std::vector<std::string> return_elements{};
};

/// A view of a graph under construction. Copies, and the builders made from it, add to that same
/// graph. A call that throws Error leaves the graph as it was.
class STEPSCOPE_API GraphBuilder {
 public:
  using Origin = std::source_location;

  /// Starts an empty graph.
  GraphBuilder();

  [[nodiscard]] const Graph& graph() const;

  /// Its nodes are named "name/...". A name that is taken gets a number, as a node's does.
  [[nodiscard]] GraphBuilder Scope(const std::string& name) const;

  /// Its nodes ask for this device, whose name may be partial.
  [[nodiscard]] GraphBuilder OnDevice(const std::string& device) const;

  /// Its nodes run after these.
  [[nodiscard]] GraphBuilder After(const std::vector<Output>& nodes) const;

  /// Adds a node of an op or of one of the graph's functions, named after it by default. Attributes
  /// that follow from the inputs may be left out.
  Output Op(const std::string& op, const std::vector<Output>& inputs = {}, Attrs attrs = {},
            const std::string& name = {}, Origin origin = Origin::current());

  Output Placeholder(const std::string& name, DType dtype, const PartialShape& shape = {},
                     Origin origin = Origin::current());
  Output Constant(TensorLiteral value, const std::string& name = {},
                  Origin origin = Origin::current());

  /// It joins kVariables and, if it is trainable, kTrainableVariables.
  GraphVariable AddVariable(const std::string& name, const Output& initial_value,
                            bool trainable = true, Origin origin = Origin::current());

  /// A node that runs the initializer of each variable added so far.
  Output Initializer(const std::string& name = "init", Origin origin = Origin::current());

  /// The tensor "node" or "node:1". Throws Error if there is none.
  [[nodiscard]] Output Find(const std::string& name) const;

  void AddFunction(Function function);

  void AddToCollection(std::string_view collection, const Output& node);
  [[nodiscard]] std::vector<Output> Collection(std::string_view collection) const;

  /// Adds the nodes, functions and collections of `source`, within this scope. Names that are taken
  /// get a number. Nodes whose op is not defined are taken unchecked.
  std::vector<Output> Import(const Graph& source, const ImportOptions& options = {});

 private:
  void CheckOwn(const Output& output) const;

  std::shared_ptr<internal::graph::GrowingGraph> graph_;
  std::string scope_;  // empty, or ends in a slash
  std::string device_;
  std::vector<std::string> control_inputs_;
};

}  // namespace stepscope
