# The extension modules of the Python package. Only pip builds this, through pyproject.toml.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

stepscope_folder(python USES analysis c_api runtime service)

# Each links only what it needs, so that `import stepscope` loads just the core.
function(stepscope_python_module name)
  cmake_parse_arguments(ARG "" "" "SOURCES;LINKS" ${ARGN})
  list(TRANSFORM ARG_SOURCES PREPEND native/)
  # A domain of its own keeps our types apart from those of JAX's nanobind.
  nanobind_add_module(${name} NB_DOMAIN stepscope NB_SUPPRESS_WARNINGS ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LINKS} stepscope_base_headers)
  target_link_options(${name} PRIVATE LINKER:--as-needed)
  set_target_properties(${name} PROPERTIES INSTALL_RPATH "$ORIGIN/${CMAKE_INSTALL_LIBDIR}")
  install(TARGETS ${name} DESTINATION .)
endfunction()

stepscope_python_module(_core
  SOURCES core.cc metrics.cc spans.cc task_track.cc traces.cc
  LINKS stepscope::stepscope)
stepscope_python_module(_analysis SOURCES analysis.cc LINKS stepscope::analysis)
stepscope_python_module(_service SOURCES service.cc LINKS stepscope::server)
stepscope_python_module(_runtime SOURCES runtime.cc LINKS stepscope::runtime)

# nanobind's own sources are not written for our warnings, and it builds ours for size.
target_compile_options(nanobind-static PRIVATE -w)
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
set_source_files_properties(native/spans.cc native/task_track.cc PROPERTIES COMPILE_OPTIONS -O2)
