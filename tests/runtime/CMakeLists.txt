stepscope_tests(runtime_tests
  SOURCES checkpoint_test.cc context_test.cc passes_test.cc session_test.cc tensor_test.cc
  LINKS stepscope::runtime)

# Writes what only the C++ API makes, for tests/interop to hand to TensorFlow.
add_executable(write_runtime_files ../interop/programs/write_runtime_files.cc)
target_link_libraries(write_runtime_files PRIVATE stepscope::runtime)
