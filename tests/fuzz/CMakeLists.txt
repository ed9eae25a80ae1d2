# The server's objects are linked in, since its handlers are not exported.
add_library(fuzz_targets OBJECT graph_targets.cc target.cc trace_targets.cc)
target_link_libraries(fuzz_targets PUBLIC stepscope::analysis stepscope::model stepscope::runtime
  stepscope_service_objects nlohmann_json::nlohmann_json)
target_compile_options(fuzz_targets PUBLIC -Wno-missing-field-initializers)

add_executable(fuzz_replay replay.cc)
target_link_libraries(fuzz_replay PRIVATE fuzz_targets stepscope_service_objects)

file(GLOB directories CONFIGURE_DEPENDS inputs/*)
foreach(directory IN LISTS directories)
  cmake_path(GET directory FILENAME target)
  add_test(NAME FuzzInputs.${target} COMMAND fuzz_replay ${directory})
endforeach()

# Every build compiles these, so that they are kept up and linted.
add_library(fuzz_driver OBJECT fuzzer.cc mutator.cc)
target_link_libraries(fuzz_driver PRIVATE fuzz_targets)

if(STEPSCOPE_SANITIZE MATCHES "fuzzer")
  target_compile_options(fuzz_driver PRIVATE -O2 -fno-sanitize=all)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_driver fuzz_targets stepscope_service_objects)
  target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
else()
  target_compile_options(fuzz_targets PUBLIC -O0)
endif()
