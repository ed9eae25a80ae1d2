target_sources(stepscope_analysis_objects PRIVATE
  advisor.cc figures.cc graph_source.cc model.cc op_log.cc options.cc profile_context.cc
  profile_file.cc result_json.cc result_protos.cc result_text.cc runs.cc timeline.cc trees.cc
  views.cc wire.cc)
target_link_libraries(stepscope_analysis_objects PUBLIC
  stepscope_importers_headers Protozero::Protozero)
