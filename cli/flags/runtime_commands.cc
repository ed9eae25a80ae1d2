#include "base/quantities.h"
#include "cli/flags/flags.h"
#include "cli/flags/option_flags.h"
#include "cli/runtime/commands.h"
#include "profiler/control/option_tables.h"
#include "service/option_tables.h"

namespace stepscope::internal::cli {
namespace {

using base::ParseSize;

void AddServing(CLI::App& command, Serving& serving) {
  CLI::App& group = *command.add_option_group("Serving");
  ServerOptions& server = serving.server;
  group
      .add_option("--serve", server.grpc_address,
                  "Keep running, for capture and monitor to connect to")
      ->type_name("ADDRESS");
  group.add_option("--metrics", server.metrics_address, "Keep running, and serve /metrics")
      ->type_name("ADDRESS");
  // The runtime has no GPU kernels, so there is no GPU work to configure.
  AddFlags(group,
           Without(Without(service::TableOf(server), profiler::TableOf(server.gpu)), {"token"}));
  AddFile(group, "--token-file", serving.token_file,
          "The token that clients need; or set STEPSCOPE_TOKEN");
}

// The runtime uses neither a GPU nor NVTX.
void AddSession(CLI::App& command, ProfilerOptions& options, Identity& identity) {
  AddFlags(command,
           Without(Without(profiler::TableOf(options), profiler::TableOf(options.gpu)), {"nvtx"}));
  command.get_option("--level")->description("1 records steps; 2 adds ops and memory");
  AddFlags(command, profiler::TableOf(identity), "Identity");
}

void AddSignature(CLI::App& command, RunOptions& options) {
  CLI::App& group = *command.add_option_group("For a SavedModel");
  group.add_option("--signature", options.signature, "The one to run; serving_default by default")
      ->type_name("NAME");
  AddNumber(group, "--batch", options.batch,
            "The unknown first size of inputs that are not fed; 1 by default", WholeNumber(1))
      ->default_str("");
  AddList(group, "--shape", options.shapes, "INPUT=SIZES",
          "All the sizes of such an input, as in x=1,224,224,3");
  AddNumber(group, "--seed", options.seed, "For their random values", WholeNumber(0));
}

void AddPasses(CLI::App& command, GraphPasses& passes) {
  CLI::App& group = *command.add_option_group("Graph passes");
  const auto add = [&](const std::string& flag, bool& pass, const std::string& help) {
    group.add_flag_callback(flag, [&pass] { pass = false; }, help);
  };
  add("--no-pruning", passes.prune, "Run nodes whose results nothing reads");
  add("--no-folding", passes.fold_constants, "Compute constants again in every step");
  add("--no-identity-removal", passes.remove_identities, "Run nodes that only pass a tensor on");
  add("--no-fusion", passes.fuse, "Run each bias and activation by itself");
}

void AddDemo(CLI::App& app) {
  CLI::App& command =
      *app.add_subcommand("demo", "Train a small built-in model, and explain its slow steps");
  auto& options = OptionsOf<DemoOptions>(command);
  AddNumber(command, "--steps", options.steps, "Steps to train for", WholeNumber(1));
  AddSession(command, options.profiler, options.identity);
  AddProfileOutputs(command, options.outputs);
  AddServing(command, options.serving);
  command.callback([&options, &command] {
    // A session would turn captures away, so a served demo records only if it is asked to.
    if (options.serving.is_asked_for() && command.count("--logdir") == 0)
      options.outputs.logdir.clear();
    Demo(options);
  });
}

void AddRun(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("run", "Run a TensorFlow model under the profiler");
  auto& options = OptionsOf<RunOptions>(command);
  command
      .add_option("MODEL", options.model, "A SavedModel's directory, or a GraphDef, binary or text")
      ->type_name("")
      ->required();
  AddList(command, "--init", options.init, "OP", "Run this once, before profiling starts");
  AddList(command, "--feed", options.feeds, "TENSOR=F.npy", "Give a tensor this file's value");
  AddList(command, "--target", options.targets, "OP", "Run this in every step");
  AddList(command, "--fetch", options.fetches, "TENSOR[=F.npy]",
          "Compute this in every step, and save its last value");
  command.add_option("--restore", options.restore, "Set the variables from this, after --init")
      ->type_name("CHECKPOINT");
  command.add_option("--save", options.save, "Save the variables after the last step")
      ->type_name("PREFIX");
  AddNumber(command, "--steps", options.steps, "Steps to run", WholeNumber(1));
  AddNumber(command, "--inter-op-threads", options.inter_op_threads,
            "Ops to run at once; 0 for one a core", WholeNumber(0, 1024));
  AddNumber(command, "--intra-op-threads", options.intra_op_threads,
            "Threads for one op; 0 for one a core", WholeNumber(0, 1024));
  AddParsed(command, "--memory-limit", "SIZE", options.memory_limit, ParseSize,
            "The most memory for the model's tensors, as in 512M");
  AddSession(command, options.profiler, options.identity);
  AddParsed(
      command, "--max-mib", "N", options.profiler.max_bytes,
      [](const std::string& text) { return std::stoul(text) << 20U; }, "As --max-bytes, in MiB")
      ->transform(WholeNumber(1, profiler::kRecordingBytesRange.most >> 20))
      ->excludes("--max-bytes");
  AddProfileOutputs(command, options.outputs);
  AddSignature(command, options);
  AddPasses(command, options.passes);
  AddServing(command, options.serving);
  command.callback([&options] { Run(options); });
}

void AddOps(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("ops", "List the runtime's ops and kernels");
  auto& options = OptionsOf<OpsOptions>(command);
  command.add_option("NAME", options.name, "Show only this op, in full")->type_name("");
  AddChoice(command, "--format", options.format,
            {{"text", OpsFormat::kText},
             {"json", OpsFormat::kJson},
             {"op-list", OpsFormat::kOpList},
             {"kernel-list", OpsFormat::kKernelList},
             {"api-defs", OpsFormat::kApiDefs}},
            "The last three are TensorFlow's binary messages");
  command.callback([&options] { PrintOps(options); });
}

}  // namespace

void AddRuntimeCommands(CLI::App& app) {
  AddDemo(app);
  AddRun(app);
  AddOps(app);
}

}  // namespace stepscope::internal::cli
