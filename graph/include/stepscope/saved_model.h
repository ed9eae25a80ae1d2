// One signature of a TensorFlow SavedModel. A Session can be made from it.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/graph.h"

namespace stepscope {

struct STEPSCOPE_API SavedModel {
  static constexpr const char* kDefaultSignature = "serving_default";

  /// An input or output of the signature.
  struct Port {
    std::string tensor;  ///< Its name in `graph`, for a feed or a fetch.
    DType dtype;
    PartialShape shape;
  };

  /// Whether `path` is a directory or a file called saved_model.pb, and so is for Load().
  static bool IsAt(const std::string& path);

  /// Reads the graph but not the variables. Throws Error, which lists the signatures if there is
  /// none of this name.
  static SavedModel Load(const std::string& path, const std::string& signature = kDefaultSignature);

  /// What the signature needs and no more, with the bodies of functions in the place of plain calls
  /// to them. Its variables are in the collections kVariables and kTrainableVariables.
  Graph graph;

  std::map<std::string, Port> inputs;  ///< By key, as `outputs` are.
  std::map<std::string, Port> outputs;

  std::string checkpoint;                              ///< The prefix of the variables' files.
  std::map<std::string, std::string> checkpoint_keys;  ///< For the node of each saved variable.
  std::vector<std::string> initializers;               ///< Nodes that set the other variables.
};

}  // namespace stepscope
