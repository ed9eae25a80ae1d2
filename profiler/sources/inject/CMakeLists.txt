# What CUDA_INJECTION64_PATH and NVTX_INJECTION64_PATH name. It is loaded, never linked.
add_library(stepscope-inject MODULE)
stepscope_sources(stepscope-inject cuda_injection.cc nvtx_injection.cc nvtx_state.cc)
target_link_libraries(stepscope-inject PRIVATE stepscope::stepscope stepscope_base_headers cuda_headers)
target_link_options(stepscope-inject PRIVATE
  LINKER:-z,nodelete LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
set_target_properties(stepscope-inject PROPERTIES INSTALL_RPATH "$ORIGIN")
if(STEPSCOPE_INSTALL)
  install(TARGETS stepscope-inject DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
