target_sources(stepscope_graph_objects PRIVATE callees.cc costs.cc facts.cc op_kinds.cc values.cc)
