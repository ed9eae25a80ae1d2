#include "model/options.h"

#include <algorithm>
#include <charconv>
#include <utility>

#include <re2/re2.h>

#include "base/invalid_argument.h"
#include "model/figures.h"
#include "model/profile.h"

namespace stepscope {
namespace {

using internal::base::InvalidArgument;
using internal::model::kFigures;
using Names = std::vector<std::string>;

constexpr std::int64_t kPresetDepth = 10000;

Names FiguresAnd(Names others) {
  for (const internal::model::FigureSpec& figure : kFigures) others.emplace_back(figure.option);
  std::ranges::sort(others);
  return others;
}

void CheckAmong(std::string_view what, std::string_view name, const Names& names) {
  if (std::ranges::find(names, name) != names.end()) return;
  std::string listed;
  for (const std::string& each : names) listed += (listed.empty() ? "" : ", ") + each;
  throw InvalidArgument("there is no {} '{}'; choose from {}", what, name, listed);
}

// A comma in brackets or after a backslash belongs to a regular expression, as in "\d{1,2}".
Names Split(std::string_view text) {
  Names items(1);
  int open = 0;
  bool escaped = false;
  for (const char c : text) {
    if (!escaped && (c == '(' || c == '[' || c == '{')) ++open;
    if (!escaped && (c == ')' || c == ']' || c == '}')) open = std::max(open - 1, 0);
    if (c == ',' && open == 0 && !escaped) {
      items.emplace_back();
    } else if (c != ' ' || !items.back().empty()) {
      items.back() += c;
    }
    escaped = !escaped && c == '\\';
  }
  std::erase(items, "");
  return items;
}

std::int64_t ParseNumber(std::string_view option, std::string_view text) {
  const std::int64_t least = option == "step" ? -1 : 0;
  std::int64_t number = 0;
  const char* const end = std::to_address(text.end());
  const auto parsed = std::from_chars(std::to_address(text.begin()), end, number);
  if (parsed.ec != std::errc() || parsed.ptr != end || number < least)
    throw InvalidArgument("{} must be a whole number from {} up, not '{}'", option, least, text);
  return number;
}

ModelView ParseView(std::string_view text) {
  Names names;
  for (const ModelView view :
       {ModelView::kScope, ModelView::kOp, ModelView::kGraph, ModelView::kCode}) {
    names.emplace_back(NameOf(view));
  }
  CheckAmong("view", text, names);
  return static_cast<ModelView>(std::ranges::find(names, text) - names.begin());
}

}  // namespace

namespace internal::model {

Patterns::Patterns(std::string_view option, const std::vector<std::string>& regexes) {
  for (const std::string& regex : regexes) {
    match_all_ = match_all_ || regex == ".*";
    const RE2& compiled = *compiled_.emplace_back(std::make_shared<RE2>(regex, RE2::Quiet));
    if (!compiled.ok()) {
      throw InvalidArgument("{}: '{}' is not a regular expression: {}", option, regex,
                            compiled.error());
    }
  }
}

bool Patterns::Match(std::string_view text) const {
  return match_all_ || std::ranges::any_of(compiled_, [&](const auto& regex) {
           return RE2::FullMatch({text.data(), text.size()}, *regex);
         });
}

OptionPatterns::OptionPatterns(const ModelOptions& options)
    : account("account_type_regexes", options.account_type_regexes),
      start("start_name_regexes", options.start_name_regexes),
      trim("trim_name_regexes", options.trim_name_regexes),
      show("show_name_regexes", options.show_name_regexes),
      hide("hide_name_regexes", options.hide_name_regexes) {}

bool Selects(const ModelOptions& options, std::string_view column) {
  return std::ranges::find(options.select, column) != options.select.end();
}

void CheckOptions(const ModelOptions& options) {
  for (const std::string& name : options.select) {
    CheckAmong("column", name,
               FiguresAnd({"occurrence", "device", "op_types", "input_shapes", "tensor_value",
                           "throughput"}));
  }
  CheckAmong("order", options.order_by, FiguresAnd({"name", "occurrence"}));
  [[maybe_unused]] const OptionPatterns compiled(options);
}

}  // namespace internal::model

std::string_view NameOf(ModelView view) {
  constexpr std::string_view kNames[] = {"scope", "op", "graph", "code"};
  return kNames[static_cast<std::size_t>(view)];
}

ModelOptions ModelOptions::TrainableParameters() {
  return {.select = {"params"},
          .max_depth = kPresetDepth,
          .account_type_regexes = {std::string(internal::model::kTrainableTag)},
          .account_displayed_op_only = true};
}

ModelOptions ModelOptions::FloatOperations() {
  return {.select = {"float_ops"},
          .order_by = "float_ops",
          .max_depth = kPresetDepth,
          .min_float_ops = 1,
          .account_displayed_op_only = true};
}

ModelOptions ModelOptions::TimeAndMemory() {
  return {.select = {"micros", "bytes"},
          .order_by = "micros",
          .max_depth = kPresetDepth,
          .min_bytes = 1,
          .min_micros = 1,
          .account_displayed_op_only = true};
}

ModelOptions ModelOptions::Throughput() {
  return {.view = ModelView::kOp,
          .select = {"micros", "throughput"},
          .order_by = "micros",
          .max_depth = kPresetDepth,
          .min_micros = 1};
}

void ModelOptions::Set(std::string_view option, std::string_view value) {
  ModelOptions changed = *this;
  std::vector<std::pair<std::string, std::int64_t*>> numbers = {
      {"step", &changed.step},
      {"max_depth", &changed.max_depth},
      {"min_occurrence", &changed.min_occurrence}};
  for (const internal::model::FigureSpec& figure : kFigures)
    numbers.emplace_back(fmt::format("min_{}", figure.option), &(changed.*figure.minimum));
  const std::pair<std::string_view, Names*> lists[] = {
      {"select", &changed.select},
      {"account_type_regexes", &changed.account_type_regexes},
      {"start_name_regexes", &changed.start_name_regexes},
      {"trim_name_regexes", &changed.trim_name_regexes},
      {"show_name_regexes", &changed.show_name_regexes},
      {"hide_name_regexes", &changed.hide_name_regexes}};

  Names known = {"view", "order_by", "account_displayed_op_only"};
  for (const auto& [name, number] : numbers) {
    if (known.emplace_back(name) == option) *number = ParseNumber(option, value);
  }
  for (const auto& [name, list] : lists) {
    if (known.emplace_back(name) == option) *list = Split(value);
  }
  CheckAmong("option", option, known);
  if (option == "view") changed.view = ParseView(value);
  if (option == "order_by") changed.order_by = value;
  if (option == "account_displayed_op_only") {
    CheckAmong("value", value, {"true", "false"});
    changed.account_displayed_op_only = value == "true";
  }
  internal::model::CheckOptions(changed);
  *this = std::move(changed);
}

}  // namespace stepscope
