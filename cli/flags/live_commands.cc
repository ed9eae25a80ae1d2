#include "base/quantities.h"
#include "cli/flags/flags.h"
#include "cli/flags/option_flags.h"
#include "profiler/control/option_tables.h"
#include "service/option_tables.h"

namespace stepscope::internal::cli {
namespace {

using base::ParseDuration;

void AddConnection(CLI::App& command, Connection& connection) {
  CLI::App& group = *command.add_option_group("Connection");
  AddFlags(group, Without(service::TableOf(connection.client), {"token"}));
  AddFile(group, "--token-file", connection.token_file,
          "The server's token; or set STEPSCOPE_TOKEN");
}

std::chrono::nanoseconds ParseTime(const std::string& text) {
  const std::chrono::nanoseconds time(ParseDuration(text));
  if (time.count() == 0) throw Error(ErrorCode::kInvalidArgument, "the time must be above 0");
  return time;
}

std::chrono::milliseconds ParseMillis(const std::string& text) {
  return std::chrono::ceil<std::chrono::milliseconds>(ParseTime(text));
}

void AddRecord(CLI::App& app, int& status) {
  CLI::App& command =
      *app.add_subcommand("record", "Profile a program and its children from outside");
  auto& options = OptionsOf<RecordOptions>(command);
  command
      .add_option("COMMAND", options.command,
                  "After --, a program that uses stepscope, NVTX or CUDA, and its arguments")
      ->type_name("")
      ->required();
  command.positionals_at_end();
  AddDestinations(command, options.outputs);
  const auto add = [&](const profiler::OptionTable& table, const std::string& heading) {
    AddFlags(command, table, heading, &options.given);
  };
  const profiler::OptionTable gpu = profiler::TableOf(options.flight.gpu);
  const profiler::OptionTable triggers = profiler::TableOf(options.flight.triggers);
  // The command itself chooses where the rings are, and how long they are kept.
  const profiler::OptionTable others =
      Without(profiler::TableOf(options.flight), {"path", "keep_runs", "keep_children"});
  add(Without(Without(others, gpu), triggers), "Options");
  add(gpu, "GPUs");
  add(triggers, "Triggers");
  add(profiler::TableOf(options.identity), "Identity");
  command.callback([&options, &status] { status = Record(options); });
}

void AddCapture(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("capture", "Capture a trace from live processes");
  auto& options = OptionsOf<CaptureCommandOptions>(command);
  command.add_option("HOST:PORT", options.addresses, "Servers of stepscope, TensorFlow or JAX")
      ->type_name("")
      ->required();
  AddParsed(command, "--duration", "TIME=2s", options.capture.duration, ParseMillis,
            "How long to record");
  AddParsed(command, "--last", "TIME", options.capture.last, ParseTime,
            "Fetch this much of the past from a flight recorder")
      ->excludes("--duration");
  AddFlags(command, service::TableOf(options.capture));
  AddProfileOutputs(command, options.outputs);
  AddConnection(command, options.connection);
  command.callback([&options] { Capture(options); });
}

void AddMonitor(CLI::App& app) {
  CLI::App& command = *app.add_subcommand("monitor", "Show how a live process is doing");
  auto& options = OptionsOf<MonitorOptions>(command);
  command.add_option("HOST:PORT", options.address, "A stepscope server")->type_name("")->required();
  AddParsed(command, "--duration", "TIME=1s", options.duration, ParseMillis,
            "The window to measure");
  AddNumber(command, "--level", options.level, "2 adds spans and metrics", WholeNumber(1, 2));
  command.add_flag("--watch", options.watch, "Show window after window, until Ctrl-C");
  AddNumber(command, "--count", options.count, "Stop watching after this many; 0 for never",
            WholeNumber(0));
  command.get_option("--count")->needs("--watch");
  AddFormat(command, options.format);
  AddConnection(command, options.connection);
  command.callback([&options] { Monitor(options); });
}

}  // namespace

void AddLiveCommands(CLI::App& app, int& status) {
  AddRecord(app, status);
  AddCapture(app);
  AddMonitor(app);
}

}  // namespace stepscope::internal::cli
