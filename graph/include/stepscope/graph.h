// TensorFlow's graphs and functions as plain data. They may hold ops that the runtime cannot
// execute. builder.h makes them with checks and less typing.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <source_location>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/attr.h"
#include "stepscope/error.h"
#include "stepscope/op_def.h"

namespace stepscope {

/// One output of a node.
struct STEPSCOPE_API TensorName {
  static constexpr std::size_t kWholeList = ~std::size_t{0};

  std::string node;
  std::size_t output = 0;

  /// Only in a function's body. There `output` counts within the node's output of this name, and
  /// may be kWholeList; with no name, `node` is one of the function's arguments.
  std::string output_name{};

  /// From "node" or "node:1".
  static TensorName Parse(std::string_view text);
  [[nodiscard]] std::string ToString() const;
};

struct Node {
  std::string name;
  std::string op;  ///< An op or a function.
  std::vector<TensorName> inputs{};
  Attrs attrs{};
  std::vector<std::string> control_inputs{};  ///< Nodes that must run first.
  std::string device{};
  std::source_location origin{};  ///< Where a builder made it; line 0 for any other node.
};

/// A piece of graph that is called like an op.
struct STEPSCOPE_API Function {
  OpDef signature;
  std::vector<Node> nodes{};
  std::map<std::string, TensorName> results{};           ///< For each output of the signature.
  std::map<std::string, std::string> control_results{};  ///< Nodes that run in every call.
  Attrs attrs{};                                         ///< About the function as a whole.
  std::map<std::uint32_t, Attrs> input_attrs{};

  /// Reads a serialized FunctionDef, binary or text. Throws Error.
  static Function FromFunctionDef(std::string_view bytes);
  [[nodiscard]] std::string ToFunctionDef() const;
};

/// The collections that GraphBuilder::AddVariable() fills, under TensorFlow's names.
inline constexpr std::string_view kVariables = "variables";
inline constexpr std::string_view kTrainableVariables = "trainable_variables";

class STEPSCOPE_API Graph {
 public:
  using Functions = std::map<std::string, std::shared_ptr<const Function>, std::less<>>;
  using Collections = std::map<std::string, std::vector<std::string>, std::less<>>;

  /// Reads a serialized GraphDef, binary or text. Throws Error.
  ///
  /// `producer_op_list` is the OpList of the program that wrote it. Attributes that our ops lack
  /// are dropped where they have that list's default, so that a newer graph can run.
  static Graph FromGraphDef(std::string_view bytes, std::string_view producer_op_list = {});

  /// The same from a file, of at most 2 GiB.
  static Graph Load(const std::string& path);

  /// With its functions. A GraphDef has no place for collections.
  [[nodiscard]] std::string ToGraphDef() const;

  /// Throws Error if the name is empty or taken. Its inputs may be added later.
  void Add(Node node);

  /// In the order in which they were added.
  [[nodiscard]] const std::deque<Node>& nodes() const { return nodes_; }

  /// An index into nodes().
  [[nodiscard]] std::optional<std::size_t> Find(const std::string& name) const;

  /// Throws Error if an op or a different function has its name.
  void AddFunction(std::shared_ptr<const Function> function);
  [[nodiscard]] const Functions& functions() const { return functions_; }

  /// The op or function that a node of this graph means by `name`, or null.
  [[nodiscard]] const OpDef* FindSignature(std::string_view name) const;

  /// Named lists of nodes.
  void AddToCollection(std::string_view collection, std::string node);
  [[nodiscard]] const Collections& collections() const { return collections_; }

 private:
  std::deque<Node> nodes_;
  std::unordered_map<std::string, std::size_t> index_by_name_;
  Functions functions_;
  Collections collections_;
};

/// The part of a graph that is to become a function. Tensors are named "node" or "node:1".
struct Subgraph {
  std::vector<std::string> inputs{};  ///< Any tensors. What computes them is left out.
  std::vector<std::string> outputs{};
  std::vector<std::string> targets{};  ///< Nodes to run for their effect.
};

/// Throws Error if the subgraph needs a placeholder that is not among its inputs, a reference
/// variable, or an op that is not defined. Functions that it calls stay in the graph.
STEPSCOPE_API Function MakeFunction(const Graph& graph, const std::string& name,
                                    const Subgraph& subgraph, Attrs attrs = {});

}  // namespace stepscope
