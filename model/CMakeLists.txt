stepscope_folder(model
  SOURCES
    advisor.cc figures.cc graph_source.cc model.cc op_log.cc options.cc profile_context.cc
    profile_file.cc result_json.cc result_protos.cc result_text.cc runs.cc timeline.cc trees.cc
    views.cc wire.cc
  USES exporters graph terminal
  LINKS fmt::fmt PkgConfig::RE2 Protozero::Protozero stepscope_terminal)
