target_sources(stepscope-cli PRIVATE flags.cc model.cc)
