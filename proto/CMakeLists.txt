stepscope_folder(proto
  SHARES
    event_fields.h graph.pb.h map_entry.h perfetto_fields.h pprof_fields.h run_metadata.pb.h
    recording_fields.h
    saved_model_fields.h service_fields.h step_stats_fields.h tensor_shape_fields.h tfprof/fields.h
    trace_fields.h xspace_fields.h)

if(STEPSCOPE_CORE_ONLY)
  return()
endif()

# Only graphs are read through generated classes, which need libprotobuf.
set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_library(stepscope_messages OBJECT)
foreach(schema graph run_metadata)
  add_custom_command(
    OUTPUT ${generated}/proto/${schema}.pb.cc ${generated}/proto/${schema}.pb.h
    COMMAND protobuf::protoc -I${PROJECT_SOURCE_DIR} --cpp_out=${generated} proto/${schema}.proto
    DEPENDS ${schema}.proto
    VERBATIM)
  target_sources(stepscope_messages PRIVATE ${generated}/proto/${schema}.pb.cc)
endforeach()
target_link_libraries(stepscope_messages PUBLIC protobuf::libprotobuf)
target_include_directories(stepscope_messages SYSTEM PUBLIC ${generated})
target_compile_options(stepscope_messages PRIVATE -w)
