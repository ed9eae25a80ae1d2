cmake_minimum_required(VERSION 3.22)
project(stepscope VERSION 0.2.0 LANGUAGES CXX
  DESCRIPTION "A profiler and monitoring toolkit for ML runtimes and services")

include(CMakeDependentOption)
include(GNUInstallDirs)

# Inside another project, as by FetchContent, only the core is built unless more is asked for.
string(COMPARE NOTEQUAL "${PROJECT_SOURCE_DIR}" "${CMAKE_SOURCE_DIR}" is_subproject)
option(STEPSCOPE_CORE_ONLY "Build only libstepscope, which needs just zlib, protozero and utfcpp"
  ${is_subproject})
option(STEPSCOPE_CORE_WITH_SERVER "With STEPSCOPE_CORE_ONLY, build libstepscope-server too" OFF)
option(STEPSCOPE_INSTALL "Add stepscope's files to what is installed" ${PROJECT_IS_TOP_LEVEL})
set(is_asked_for_static OFF)
if(DEFINED BUILD_SHARED_LIBS AND NOT BUILD_SHARED_LIBS)
  set(is_asked_for_static ON)
endif()
cmake_dependent_option(STEPSCOPE_STATIC "Build the core as a static library" ${is_asked_for_static}
  "STEPSCOPE_CORE_ONLY;NOT STEPSCOPE_CORE_WITH_SERVER;NOT STEPSCOPE_INSTALL" OFF)
option(STEPSCOPE_UNITY "Compile the sources of each directory as one unit" ON)
option(STEPSCOPE_BUILD_TESTS "Build the tests" OFF)
option(STEPSCOPE_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(STEPSCOPE_BUILD_EXAMPLES "Build the examples" OFF)
option(STEPSCOPE_WERROR "Treat compiler warnings as errors" OFF)
option(STEPSCOPE_LINT "Configure the Python modules too, so that scripts/lint can read them" OFF)
set(STEPSCOPE_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Compiler)
include(Folders)
include(Libraries)
include(Cuda)

# Folders come lowest first. Each may use only those before it, and names them in its USES.
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Protozero REQUIRED)
find_package(Utfcpp REQUIRED)
if(NOT STEPSCOPE_CORE_ONLY)
  find_package(Protobuf REQUIRED)
endif()
add_subdirectory(base)
add_subdirectory(proto)
add_subdirectory(monitoring)
add_subdirectory(trace)
add_subdirectory(recording)
add_subdirectory(profiler)
add_subdirectory(exporters)
add_subdirectory(c_api)
stepscope_library(stepscope
  FOLDERS base monitoring trace recording profiler exporters c_api
  DESCRIPTION "Recording, metrics, the trace model, exporters and the C API")
# Threads keep a destructor and thread-local state in it, so dlclose() must leave it loaded.
target_link_options(stepscope PRIVATE LINKER:-z,nodelete)
if(STEPSCOPE_HAS_CUPTI AND NOT STEPSCOPE_STATIC)
  add_subdirectory(profiler/sources/inject)
endif()

if(STEPSCOPE_CORE_WITH_SERVER OR NOT STEPSCOPE_CORE_ONLY)
  find_package(fmt REQUIRED)
  find_package(PkgConfig REQUIRED)
  find_package(StaticGrpc REQUIRED)
  pkg_check_modules(HTTPLIB REQUIRED IMPORTED_TARGET cpp-httplib)
  pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
  add_subdirectory(terminal)
  add_subdirectory(service)
  stepscope_library(server
    FOLDERS service
    NEEDS stepscope
    DESCRIPTION "The profiler's server and client, and the /metrics endpoint")
  # gRPC's threads outlive the last server.
  target_link_options(stepscope-server PRIVATE LINKER:-z,nodelete)
  if(NOT STEPSCOPE_SANITIZE)  # Clang puts a sanitizer's runtime in the program alone
    target_link_options(stepscope-server PRIVATE LINKER:--no-undefined)
  endif()
endif()

if(NOT STEPSCOPE_CORE_ONLY)
  find_package(CLI11 REQUIRED)
  find_package(Eigen3 REQUIRED NO_MODULE)
  find_package(simdjson REQUIRED)
  include(PrivateRe2)

  add_subdirectory(graph)
  stepscope_library(graph
    FOLDERS graph
    NEEDS stepscope
    DESCRIPTION "TensorFlow graphs as data")
  target_link_libraries(stepscope-graph PRIVATE $<BUILD_INTERFACE:stepscope_messages>)
  target_compile_features(stepscope-graph INTERFACE cxx_std_20)

  add_subdirectory(importers)
  add_subdirectory(analysis)
  stepscope_library(analysis
    FOLDERS importers analysis
    NEEDS stepscope
    DESCRIPTION "Importers and analyses of traces")

  add_subdirectory(model)
  stepscope_library(model
    FOLDERS model
    NEEDS graph
    DESCRIPTION "Parameters, FLOPs, time and memory of a model's graph")

  add_subdirectory(runtime)
  stepscope_library(runtime
    FOLDERS runtime
    NEEDS graph
    DESCRIPTION "An instrumented runtime for TensorFlow graphs")

  add_subdirectory(cli)
  if(SKBUILD OR STEPSCOPE_LINT)
    add_subdirectory(python)
  endif()
endif()

if(PROJECT_IS_TOP_LEVEL)
  stepscope_check_includes_before(stepscope)
endif()
if(STEPSCOPE_INSTALL)
  include(Package)
endif()

if(STEPSCOPE_BUILD_EXAMPLES)
  add_subdirectory(examples)
endif()
if(STEPSCOPE_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(STEPSCOPE_BUILD_BENCHMARKS)
  add_subdirectory(benchmarks)
endif()
