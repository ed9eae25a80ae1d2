stepscope_folder(exporters
  SOURCES
    chrome_json.cc event_file_writer.cc event_record.cc export.cc histogram_proto.cc log_directory.cc
    metrics_json.cc not_held.cc perfetto.cc pprof.cc prometheus.cc thread_rows.cc timeline.cc
    trace_proto.cc xspace.cc xspace_planes.cc
  USES monitoring trace
  LINKS Protozero::Protozero)
