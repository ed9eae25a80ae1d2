add_executable(stepscope-cli
  capture.cc child_process.cc convert.cc demo.cc demo_model.cc diff.cc explain.cc interruption.cc
  main.cc monitor.cc ops.cc record.cc recordings.cc report.cc run.cc run_request.cc serving.cc
  terminal.cc trace_inputs.cc trace_outputs.cc
  flags/flags.cc flags/live_commands.cc flags/runtime_commands.cc flags/trace_commands.cc)
target_link_libraries(stepscope-cli PRIVATE
  stepscope::analysis stepscope::runtime stepscope::server stepscope_base_headers
  CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
target_compile_definitions(stepscope-cli PRIVATE STEPSCOPE_VERSION="${PROJECT_VERSION}")
add_subdirectory(model)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_target_properties(stepscope-cli PROPERTIES
  OUTPUT_NAME stepscope
  INSTALL_RPATH "$ORIGIN/${bin_to_lib}")
install(TARGETS stepscope-cli)

# `record` finds it beside the core library.
if(TARGET stepscope-inject)
  add_dependencies(stepscope-cli stepscope-inject)
endif()
