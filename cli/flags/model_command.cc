#include <algorithm>

#include "cli/flags/flags.h"
#include "cli/model/model.h"

namespace stepscope::internal::cli {
namespace {

struct Setting {
  const char* option;
  const char* type;
  const char* help;
};

constexpr Setting kSettings[] = {
    {"view", "scope|op|graph|code", "Rows by name, op type, input or source line"},
    {"select", "COLUMN,...",
     "params, float_ops, micros, accelerator_micros, cpu_micros, bytes, peak_bytes, "
     "residual_bytes, output_bytes, occurrence, device, op_types, input_shapes, throughput"},
    {"order_by", "COLUMN", "name, or a column from params to occurrence"},
    {"step", "N=-1", "Only this step; -1 for the mean of all"},
    {"max_depth", "N=100", "How deep to show the tree, whose root is at 1"},
    {"min_params", "N", "Hide rows with less; so do the other limits"},
    {"min_float_ops", "N", ""},
    {"min_micros", "N", ""},
    {"min_accelerator_micros", "N", ""},
    {"min_cpu_micros", "N", ""},
    {"min_bytes", "N", ""},
    {"min_peak_bytes", "N", ""},
    {"min_residual_bytes", "N", ""},
    {"min_output_bytes", "N", ""},
    {"min_occurrence", "N", ""},
    {"account_type_regexes", "REGEX,...", "Count only nodes of such an op, device or tag"},
    {"start_name_regexes", "REGEX,...", "Start the tree at rows of such a name"},
    {"trim_name_regexes", "REGEX,...", "Show nothing below these"},
    {"show_name_regexes", "REGEX,...", "Show only these"},
    {"hide_name_regexes", "REGEX,...", "Do not show these"},
};

constexpr const char* kViewGroup = "tfprof's options (with - or _ in their names)";

std::string Spellings(const std::string& option) {
  std::string dashed = option;
  std::ranges::replace(dashed, '_', '-');
  return dashed == option ? "--" + option : "--" + dashed + ",--" + option;
}

void AddSettings(CLI::App& command, std::map<std::string, std::string>& settings) {
  for (const Setting& setting : kSettings) {
    // A list grows with each repeat of its flag, and any other value is replaced.
    const bool is_list = std::string_view(setting.type).ends_with("...");
    const auto set = [&settings, is_list, option = setting.option](const std::string& text) {
      std::string& value = settings[option];
      if (!is_list) value.clear();
      value.append(value.empty() ? "" : ",").append(text);
    };
    AddValue(command, Spellings(setting.option), setting.type, set, setting.help)
        ->trigger_on_parse()
        ->group(kViewGroup);
  }
  const std::string recount = "account_displayed_op_only";
  command
      .add_flag_function(
          Spellings(recount),
          [&settings, recount](std::int64_t on) { settings[recount] = on > 0 ? "true" : "false"; },
          "Add up only the rows that are shown")
      ->group(kViewGroup);
}

}  // namespace

void AddModelCommand(CLI::App& app) {
  CLI::App& command =
      *app.add_subcommand("model", "Say where a model's parameters, FLOPs, time and memory are");
  auto& options = OptionsOf<ModelCommandOptions>(command);
  command
      .add_option("GRAPH", options.graph,
                  "A SavedModel, a GraphDef, a saved profile or an event file")
      ->type_name("")
      ->required();
  AddList(command, "--run-metadata", options.run_metadata, "FILE",
          "A traced step, or an event file of them; repeat for more");
  AddFile(command, "--op-log", options.op_log, "tfprof's log of trainable variables and stacks");
  AddList(command, "--shape", options.shapes, "TENSOR=N,...",
          "Sizes that the graph leaves open, such as a batch's");
  command
      .add_option("--signature", options.signature, "A SavedModel's; serving_default by default")
      ->type_name("NAME");
  AddNumber(command, "--batch", options.batch, "The unknown first size of its inputs; 1 by default",
            WholeNumber(1))
      ->default_str("");
  AddChoice<std::optional<ModelOptions>>(command, "--preset", options.preset,
                                         {{"params", ModelOptions::TrainableParameters()},
                                          {"flops", ModelOptions::FloatOperations()},
                                          {"time", ModelOptions::TimeAndMemory()},
                                          {"throughput", ModelOptions::Throughput()}},
                                         "Options to start from");
  AddFormat(command, options.format);
  AddFile(command, "--proto", options.proto, "Also save the result as tfprof's message");
  AddFile(command, "--timeline", options.timeline, "Also save the runs as a trace, such as .json");
  AddFile(command, "--pprof", options.pprof, "Also save the view for pprof");
  AddFile(command, "--save-profile", options.profile, "Also save all the inputs as one profile");
  command.add_flag("--advise", options.advise, "Run the advisor in place of a view")
      ->excludes("--pprof");
  AddSettings(command, options.settings);
  command.callback([&options] { AnalyzeModel(options); });
}

}  // namespace stepscope::internal::cli
