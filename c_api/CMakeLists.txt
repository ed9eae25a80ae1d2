stepscope_folder(c_api
  SOURCES
    events.cc metrics.cc sessions.cc settings.cc status.cc
  USES exporters profiler)
target_compile_definitions(stepscope_c_api_objects PRIVATE STEPSCOPE_VERSION="${PROJECT_VERSION}")
# C's structs hold C++ objects.
target_compile_options(stepscope_c_api_objects PRIVATE -fno-strict-aliasing)
