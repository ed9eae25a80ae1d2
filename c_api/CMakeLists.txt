stepscope_folder(c_api
  SOURCES events.cc metrics.cc sessions.cc status.cc
  USES exporters profiler)
set_source_files_properties(status.cc PROPERTIES
  COMPILE_DEFINITIONS STEPSCOPE_VERSION="${PROJECT_VERSION}")
# C's structs hold C++ objects.
set_source_files_properties(events.cc PROPERTIES COMPILE_OPTIONS -fno-strict-aliasing)
