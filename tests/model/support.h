#pragma once

#include <cstdint>
#include <stdexcept>
#include <string>
#include <vector>

#include <protozero/pbf_writer.hpp>
#include <stepscope/builder.h>
#include <stepscope/model.h>

namespace stepscope::test {

struct NodeRun {
  std::string node;
  std::int64_t micros = 0;
  std::int64_t bytes = 0;
  std::string device = "/job:a/device:CPU:0";
  std::int64_t start = 1000;
};

/// A serialized RunMetadata.
inline std::string MetadataOf(const std::vector<NodeRun>& runs) {
  std::string bytes;
  {
    protozero::pbf_writer metadata(bytes);
    protozero::pbf_writer stats(metadata, 1);
    for (const NodeRun& run : runs) {
      protozero::pbf_writer device(stats, 1);
      device.add_string(1, run.device);
      protozero::pbf_writer node(device, 2);
      node.add_string(1, run.node);
      node.add_int64(2, run.start);
      node.add_int64(4, run.micros);
      protozero::pbf_writer(node, 6).add_int64(2, run.bytes);
    }
  }
  return bytes;
}

inline Output Ones(GraphBuilder& builder, const Shape& shape) {
  return builder.Constant(MakeLiteral<float>(shape, {1.0F}));
}

/// "dense/MatMul" of 48 FLOPs, on the 12 trainable parameters of "dense/w", and then "Relu".
inline Graph DenseGraph() {
  GraphBuilder root;
  GraphBuilder dense = root.Scope("dense");
  const GraphVariable w = dense.AddVariable("w", Ones(dense, {4, 3}));
  root.AddVariable("average", Ones(root, {5}), false);
  root.Op("Relu", {dense.Op("MatMul", {Ones(root, {2, 4}), w.value})});
  root.Initializer();
  return root.graph();
}

inline ModelReport::Row RowNamed(const ModelReport& report, const std::string& name) {
  for (const ModelReport::Row& row : report.rows) {
    if (row.name == name) return row;
  }
  throw std::runtime_error("no row is named " + name + " in\n" + ToText(report));
}

inline ModelOptions Everything(ModelView view) {
  return {.view = view,
          .select = {"params", "float_ops", "micros", "bytes", "peak_bytes", "output_bytes",
                     "device", "op_types", "occurrence", "input_shapes", "throughput"},
          .max_depth = 1'000'000};
}

inline constexpr ModelView kViews[] = {ModelView::kScope, ModelView::kOp, ModelView::kGraph,
                                       ModelView::kCode};

}  // namespace stepscope::test
