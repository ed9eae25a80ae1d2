#include "cli/flags/flags.h"

#include <charconv>

namespace stepscope::internal::cli {

// CLI11's own conversions take "-1" for a large unsigned number, and "010" for eight.
CLI::Validator WholeNumber(std::int64_t least, std::int64_t most) {
  return {[=](std::string& text) -> std::string {
            std::int64_t number = 0;
            const char* const end = text.data() + text.size();
            const auto parsed = std::from_chars(text.data(), end, number);
            if (parsed.ec != std::errc() || parsed.ptr != end || number < least || number > most) {
              return "'" + text + "' is not a whole number from " + std::to_string(least) + " to " +
                     std::to_string(most);
            }
            text = std::to_string(number);
            return {};
          },
          ""};
}

CLI::Option* AddValue(CLI::App& command, const std::string& flag, const std::string& type,
                      std::function<void(const std::string&)> take, const std::string& help) {
  const auto callback = [take = std::move(take)](const CLI::results_t& texts) {
    take(texts.at(0));
    return true;
  };
  return command.add_option(flag, CLI::callback_t(callback), help)->type_name(type);
}

void AddList(CLI::App& command, const std::string& flag, std::vector<std::string>& values,
             const std::string& type, const std::string& help) {
  command.add_option(flag, values, help)->type_name(type)->allow_extra_args(false);
}

void AddFile(CLI::App& command, const std::string& flag, std::string& path,
             const std::string& help) {
  command.add_option(flag, path, help)->type_name("FILE");
}

void AddFormat(CLI::App& command, OutputFormat& format) {
  AddChoice(command, "--format", format,
            {{"text", OutputFormat::kText}, {"json", OutputFormat::kJson}},
            "How to print the results");
}

void AddDestinations(CLI::App& command, TraceOutputs& outputs) {
  command
      .add_option("-o,--output", outputs.path,
                  "Save as .json[.gz], .xplane.pb, .trace.pb, .pftrace or .pprof")
      ->type_name("TRACE");
  command.add_option("--logdir", outputs.logdir, "Save into a TensorBoard log directory")
      ->type_name("DIR")
      ->capture_default_str();
}

void AddTraceOutputs(CLI::App& command, TraceOutputs& outputs) {
  AddDestinations(command, outputs);
  AddFormat(command, outputs.format);
}

void AddProfileOutputs(CLI::App& command, TraceOutputs& outputs) {
  AddTraceOutputs(command, outputs);
  AddNumber(command, "--top", outputs.top, "Rows of each table to show; 0 for all", WholeNumber(0));
}

}  // namespace stepscope::internal::cli
