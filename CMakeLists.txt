cmake_minimum_required(VERSION 3.22)
project(stepscope VERSION 0.1.0 LANGUAGES CXX
  DESCRIPTION "A profiler and monitoring toolkit for ML runtimes and services")

include(GNUInstallDirs)

# Inside another project, as by FetchContent, only the core is built unless more is asked for.
string(COMPARE NOTEQUAL "${PROJECT_SOURCE_DIR}" "${CMAKE_SOURCE_DIR}" is_subproject)
option(STEPSCOPE_CORE_ONLY "Build only libstepscope, which needs just zlib and protozero"
  ${is_subproject})
option(STEPSCOPE_CORE_WITH_SERVER "With STEPSCOPE_CORE_ONLY, build libstepscope-server too" OFF)
option(STEPSCOPE_BUILD_TESTS "Build the tests" OFF)
option(STEPSCOPE_BUILD_BENCHMARKS "Build the benchmarks" OFF)
option(STEPSCOPE_BUILD_EXAMPLES "Build the examples" OFF)
option(STEPSCOPE_WERROR "Treat compiler warnings as errors" OFF)
set(STEPSCOPE_SANITIZE "" CACHE STRING "Sanitizers to build with, as for -fsanitize=")

if(PROJECT_IS_TOP_LEVEL AND NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The build type" FORCE)
endif()

list(APPEND CMAKE_MODULE_PATH ${PROJECT_SOURCE_DIR}/cmake)
include(Targets)
include(Cuda)

# Folders come lowest first. Each may use only those before it, and names them in its USES.
find_package(Threads REQUIRED)
find_package(ZLIB REQUIRED)
find_package(Protozero REQUIRED)
add_subdirectory(base)
add_subdirectory(monitoring)
add_subdirectory(trace)
add_subdirectory(profiler)
add_subdirectory(exporters)
add_subdirectory(c_api)
stepscope_library(stepscope
  FOLDERS base monitoring trace profiler exporters c_api
  DESCRIPTION "Recording, metrics, the trace model, exporters and the C API")
# Threads keep a destructor and thread-local state in it, so dlclose() must leave it loaded.
target_link_options(stepscope PRIVATE LINKER:-z,nodelete)
if(STEPSCOPE_HAS_CUPTI)
  add_subdirectory(profiler/inject)
endif()

if(STEPSCOPE_CORE_WITH_SERVER OR NOT STEPSCOPE_CORE_ONLY)
  find_package(fmt REQUIRED)
  find_package(PkgConfig REQUIRED)
  find_package(StaticGrpc REQUIRED)
  pkg_check_modules(HTTPLIB REQUIRED IMPORTED_TARGET cpp-httplib)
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
  find_package(nlohmann_json REQUIRED)
  find_package(Protobuf REQUIRED)
  find_package(simdjson REQUIRED)
  pkg_check_modules(RE2 REQUIRED IMPORTED_TARGET re2)

  add_subdirectory(proto)
  add_subdirectory(graph)
  stepscope_library(graph
    FOLDERS proto graph
    NEEDS stepscope
    DESCRIPTION "TensorFlow graphs as data")
  target_compile_features(stepscope-graph INTERFACE cxx_std_20)

  add_subdirectory(importers)
  add_subdirectory(analysis)
  stepscope_library(analysis
    FOLDERS importers analysis
    NEEDS graph
    DESCRIPTION "Importers and analyses of traces")

  add_subdirectory(runtime)
  stepscope_library(runtime
    FOLDERS runtime
    NEEDS graph
    DESCRIPTION "An instrumented runtime for TensorFlow graphs")

  add_subdirectory(cli)
  if(SKBUILD)
    add_subdirectory(python)
  endif()
endif()

include(Package)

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
