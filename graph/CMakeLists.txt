stepscope_folder(graph
  SOURCES
    attr.cc builder.cc checked_node.cc decode.cc encode.cc flatten.cc function.cc graph.cc
    inference.cc make_function.cc op_registry.cc order.cc saved_model.cc signature.cc tensor_type.cc
    ops/array_ops.cc ops/geometry.cc ops/list_ops.cc ops/math_ops.cc ops/neural_network_ops.cc
    ops/state_ops.cc
    training/array_gradients.cc training/backward.cc training/gradients.cc
    training/math_gradients.cc training/neural_network_gradients.cc training/optimizers.cc
  USES base
  LINKS stepscope_proto_objects fmt::fmt Protozero::Protozero)

# Sizes and axes are signed, as in TensorFlow, and index the standard containers. The FLOP count
# of a tensor that is too large to allocate may wrap around.
target_compile_options(stepscope_graph_objects PRIVATE -Wno-sign-conversion -fwrapv)

add_subdirectory(cost)
