stepscope_folder(cli
  SOURCES
    interruption.cc terminal.cc
    flags/flags.cc flags/live_commands.cc flags/main.cc flags/model_command.cc
    flags/runtime_commands.cc flags/trace_commands.cc
    live/capture.cc live/child_process.cc live/monitor.cc live/record.cc live/recordings.cc
    model/model.cc
    runtime/demo.cc runtime/demo_model.cc runtime/ops.cc runtime/run.cc runtime/run_request.cc
    runtime/serving.cc
    trace/convert.cc trace/diff.cc trace/explain.cc trace/inputs.cc trace/outputs.cc trace/report.cc
  USES analysis model runtime service
  LINKS
    stepscope::analysis stepscope::model stepscope::runtime stepscope::server
    CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
target_compile_definitions(stepscope_cli_objects PRIVATE STEPSCOPE_VERSION="${PROJECT_VERSION}")

add_executable(stepscope-cli)
target_link_libraries(stepscope-cli PRIVATE stepscope_cli_objects)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(stepscope-cli PROPERTIES
  OUTPUT_NAME stepscope
  INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
if(STEPSCOPE_INSTALL)
  install(TARGETS stepscope-cli)
endif()

# `record` finds it beside the core library.
if(TARGET stepscope-inject)
  add_dependencies(stepscope-cli stepscope-inject)
endif()
