stepscope_folder(graph
  SOURCES
    attr.cc builder.cc checked_node.cc decode.cc encode.cc flatten.cc function.cc graph.cc
    inference.cc make_function.cc op_registry.cc order.cc saved_model.cc signature.cc tensor_type.cc
    cost/callees.cc cost/costs.cc cost/facts.cc cost/op_kinds.cc cost/values.cc
    ops/array_ops.cc ops/geometry.cc ops/list_ops.cc ops/math_ops.cc ops/neural_network_ops.cc
    ops/state_ops.cc
    training/array_gradients.cc training/backward.cc training/gradients.cc
    training/math_gradients.cc training/neural_network_gradients.cc training/optimizers.cc
  SHARES
    cost/costs.h cost/op_kinds.h element_types.h function.h inference.h limits.h nodes.h
    ops/geometry.h order.h run_record.h signature.h wire_shape.h
  USES base proto
  LINKS stepscope_messages fmt::fmt Protozero::Protozero)

# Sizes and axes are signed, as in TensorFlow, and index the standard containers. The FLOP count
# of a tensor that is too large to allocate may wrap around.
target_compile_options(stepscope_graph_objects PRIVATE -Wno-sign-conversion -fwrapv)
