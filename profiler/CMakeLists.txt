stepscope_folder(profiler
  SOURCES
    capture.cc current_writer.cc decoder.cc event_joiner.cc events.cc pool.cc reader.cc recording.cc
    recording_view.cc ring.cc session.cc snapshot.cc span.cc stage.cc step.cc step_feed.cc
    step_usage.cc task_lanes.cc thread_writer.cc
    flight/detector.cc flight/environment.cc flight/flight.cc flight/flight_recorder.cc
    flight/read_recording.cc flight/ring_file.cc flight/saved_files.cc flight/saver.cc
    gpu/device_clock.cc gpu/device_joiner.cc gpu/gpu.cc gpu/launch_sites.cc gpu/status.cc
  USES monitoring trace
  LINKS Threads::Threads ${CMAKE_DL_LIBS})

if(STEPSCOPE_HAS_CUPTI)
  target_sources(stepscope_profiler_objects PRIVATE
    gpu/cupti/buffers.cc gpu/cupti/collector.cc gpu/cupti/drain.cc gpu/cupti/library.cc
    gpu/cupti/translator.cc)
  target_link_libraries(stepscope_profiler_objects PRIVATE cuda_headers)
else()
  target_sources(stepscope_profiler_objects PRIVATE gpu/no_collector.cc)
endif()
