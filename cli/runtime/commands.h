// The commands that use the runtime. commands.h says what a command is.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "cli/commands.h"
#include "stepscope/context.h"
#include "stepscope/profiler.h"
#include "stepscope/server.h"

namespace stepscope::internal::cli {

/// With an address, a command that runs a model goes on until it is interrupted.
struct Serving {
  ServerOptions server{.grpc_address = {}};
  std::string token_file;

  [[nodiscard]] bool is_asked_for() const {
    return !server.grpc_address.empty() || !server.metrics_address.empty();
  }
};

struct RunOptions {
  std::string model;
  std::string signature;   ///< Empty for the default.
  std::int64_t batch = 0;  ///< 0 if it is not given.
  std::vector<std::string> shapes;
  std::uint32_t seed = 0;
  std::string restore;
  std::string save;
  std::vector<std::string> init;
  std::vector<std::string> feeds;
  std::vector<std::string> targets;
  std::vector<std::string> fetches;
  std::int64_t steps = 1;
  ProfilerOptions profiler;
  Identity identity;
  int inter_op_threads = 0;
  int intra_op_threads = 0;
  std::uint64_t memory_limit = 0;
  GraphPasses passes;
  TraceOutputs outputs;
  Serving serving;
};
void Run(const RunOptions& options);

enum class OpsFormat : std::uint8_t { kText, kJson, kOpList, kKernelList, kApiDefs };

struct OpsOptions {
  std::string name;  ///< Empty for all.
  OpsFormat format = OpsFormat::kText;
};
void PrintOps(const OpsOptions& options);

struct DemoOptions {
  std::int64_t steps = 200;
  ProfilerOptions profiler{.step_usage = true};
  Identity identity;
  TraceOutputs outputs{.path = {}, .logdir = "stepscope-demo", .top = 8};
  Serving serving;
};
void Demo(const DemoOptions& options);

}  // namespace stepscope::internal::cli
