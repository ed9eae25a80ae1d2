// With no arguments, writes into the current directory what only the C++ API can make. Otherwise it
// imports a graph, changes it, and prints the result as a GraphDef:
//
//     PREFIX GRAPH          puts it under the prefix
//     gradients GRAPH       for each line "NAME Y WEIGHT X..." of stdin, adds gradients "NAME/0"
//     and on train GRAPH RULE      adds "train", which minimises "loss", and "init_slots"
#include <fstream>
#include <iostream>
#include <map>
#include <sstream>
#include <string>
#include <vector>

#include <stepscope/builder.h>
#include <stepscope/export.h>
#include <stepscope/gradients.h>
#include <stepscope/profiler.h>
#include <stepscope/session.h>

namespace stepscope {
namespace {

void Write(const std::string& path, const std::string& bytes) { std::ofstream(path) << bytes; }

// Squashes the rows of a matrix by a variable, and gives that and the upper half of it.
Function MakeLayer() {
  GraphBuilder body;
  const Output x = body.Placeholder("x", DType::kFloat32);
  const Output handle = body.Placeholder("w", DType::kResource);
  const Output w = body.Op("ReadVariableOp", {handle}, {{"dtype", DType::kFloat32}});
  const Output y = body.Op("Tanh", {body.Op("MatMul", {x, w})});
  const Output halves =
      body.Op("Split", {body.Constant(MakeLiteral<int>({}, {0})), y}, {{"num_split", 2}});
  return MakeFunction(body.graph(), "Layer",
                      {.inputs = {"x", "w"}, .outputs = {y.name(), halves[1].name()}},
                      {{"_noinline", true}});
}

void WriteBuiltGraph() {
  GraphBuilder root;
  root.AddFunction(MakeLayer());
  const Output x = root.Placeholder("x", DType::kFloat32, {Shape{kUnknownSize, 2}});
  GraphBuilder dense = root.Scope("dense").OnDevice("/device:CPU:0");
  const GraphVariable w =
      dense.AddVariable("w", dense.Constant(MakeLiteral<float>({2, 2}, {0.5F, -0.25F})));
  const Output first = dense.Op("Layer", {x, w.handle});
  const Output second =
      dense.Op("StatefulPartitionedCall", {first, w.handle}, {{"f", FunctionRef{"Layer"}}});
  root.Op("AddV2", {first[1], second[1]}, {}, "y");
  root.Initializer();
  Write("built.pb", root.graph().ToGraphDef());
  Write("function.pb", MakeLayer().ToFunctionDef());

  const Tensor input({4, 2}, std::vector<float>{1, 2, 3, -4, 0.5, 0, -1, 1});
  Session session(root.graph());
  session.Run({.targets = {"init"}});
  SaveNpy(input, "x.npy");
  SaveNpy(session.Run({.feeds = {{"x", input}}, .fetches = {"y"}})[0], "y.npy");
}

void WriteEagerRecords() {
  Context context({.virtual_devices = {{1 << 20}, {1 << 20}}});
  context.AddFunction(MakeLayer());
  const Tensor x(MakeLiteral<float>({64, 32}, {1}));
  const Attrs declared = {{"dtype", DType::kFloat32}, {"shape", PartialShape{}}};
  const EagerTensor w = context.Execute("VarHandleOp", {}, declared)[0];
  context.Execute("AssignVariableOp", {w, Tensor(MakeLiteral<float>({32, 32}, {1}))});

  context.EnableRunMetadata();
  context.EnableMemoryTrace();
  Start();
  {
    const Step step("step", 0);
    const EagerTensor y = context.Execute("Layer", {x, w})[0];
    const DeviceScope scope(context, "CPU:1");
    context.Execute("Exp", {y});
  }
  SaveForTensorBoard(Stop(), "logs");
  Write("first_export.pb", context.ExportRunMetadata());
  const std::vector<MemoryTrace> memory = context.ReadMemoryTrace();
  Write("peaks.txt",
        std::to_string(memory[0].peak_bytes) + " " + std::to_string(memory[1].peak_bytes));
  context.Execute("Neg", {x});
  Write("second_export.pb", context.ExportRunMetadata());
}

// A use of an op that has no gradient gets the node "NAME/refused" instead.
void AddGradients(GraphBuilder& root, const std::string& line) {
  std::istringstream words(line);
  std::string name;
  std::string y;
  std::string weight;
  words >> name >> y >> weight;
  std::vector<Output> xs;
  for (std::string x; words >> x;) xs.push_back(root.Find(x));
  try {
    int number = 0;
    for (const auto& gradient : Gradients(root, {root.Find(y)}, xs, {root.Find(weight)})) {
      if (gradient) root.Op("Identity", {*gradient}, {}, name + "/" + std::to_string(number));
      ++number;
    }
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kUnimplemented) throw;
    root.Op("NoOp", {}, {}, name + "/refused");
  }
}

void AddTraining(GraphBuilder& root, const std::string& rule) {
  const std::map<std::string, Optimizer> optimizers = {
      {"sgd", Sgd{.learning_rate = 0.05}},
      {"momentum", Sgd{.learning_rate = 0.05, .momentum = 0.9}},
      {"nesterov", Sgd{.learning_rate = 0.05, .momentum = 0.9, .nesterov = true}},
      {"adam", Adam{.learning_rate = 0.05, .epsilon = 1e-3}}};
  MinimizeOptions options;
  for (const Node& node : root.graph().nodes()) {
    if (node.op == "VarHandleOp") options.variables.push_back(root.Find(node.name));
  }
  Minimize(root, root.Find("loss"), optimizers.at(rule), options);
  root.Initializer("init_slots");
}

std::string Changed(const std::vector<std::string>& arguments) {
  const std::string& how = arguments[0];
  GraphBuilder root;
  root.Import(Graph::Load(arguments.at(1)),
              {.prefix = how == "gradients" || how == "train" ? "" : how});
  for (std::string line; how == "gradients" && std::getline(std::cin, line);)
    AddGradients(root, line);
  if (how == "train") AddTraining(root, arguments.at(2));
  return root.graph().ToGraphDef();
}

}  // namespace
}  // namespace stepscope

int main(int argc, char** argv) try {
  if (argc > 1) {
    std::cout << stepscope::Changed({argv + 1, argv + argc});
  } else {
    stepscope::WriteBuiltGraph();
    stepscope::WriteEagerRecords();
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
