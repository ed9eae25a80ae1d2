#include "base/quantities.h"
#include "cli/flags/flags.h"

namespace stepscope::internal::cli {
namespace {

using base::ParseDuration;
using base::ParseSize;

void AddConnection(CLI::App& command, Connection& connection) {
  CLI::App& group = *command.add_option_group("Connection");
  ClientOptions& client = connection.client;
  group.add_flag("--tls", client.tls, "Use TLS; the next three imply it");
  AddFile(group, "--tls-ca", client.authority, "Who signed the server's certificate");
  AddFile(group, "--tls-cert", client.certificate, "A certificate to show the server");
  AddFile(group, "--tls-key", client.key, "Its key");
  AddFile(group, "--token-file", connection.token_file,
          "The server's token; or set STEPSCOPE_TOKEN");
  group.add_flag("--insecure", client.insecure, "Send the token to other machines with no TLS");
}

std::chrono::nanoseconds ParseTime(const std::string& text) {
  const std::chrono::nanoseconds time(ParseDuration(text));
  if (time.count() == 0) throw Error(ErrorCode::kInvalidArgument, "the time must be above 0");
  return time;
}

std::chrono::milliseconds ParseMillis(const std::string& text) {
  return std::chrono::ceil<std::chrono::milliseconds>(ParseTime(text));
}

void AddNoGpu(CLI::App& command, bool& gpu) {
  command.add_flag_callback("--no-gpu", [&gpu] { gpu = false; }, "Leave the GPUs alone");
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
  AddParsed(command, "--buffer", "SIZE=128M", options.buffer_bytes, ParseSize,
            "The ring of each process; a span takes 16 bytes");
  AddNumber(command, "--level", options.level, "The most detail to record", WholeNumber(1, 3));
  AddNoGpu(command, options.gpu);
  AddStepUsage(command, options.step_usage);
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
  AddNumber(command, "--level", options.capture.level, "The most detail to record",
            WholeNumber(1, 3));
  AddNoGpu(command, options.capture.gpu);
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
