// tfprof's three checkers.
#include <fmt/core.h>

#include "model/figures.h"
#include "model/views.h"

namespace stepscope::internal::model {
namespace {

using Reports = std::vector<std::string>;
using Rows = std::vector<ModelReport::Row>;

constexpr std::size_t kTop = 3;

// From the last step of each node.
Reports CheckUtilization(const Profile& profile) {
  struct Use {
    std::int64_t start = kLargestFigure;
    std::int64_t end = 0;
    std::int64_t busy = 0;
  };
  std::map<std::string_view, Use> by_device;
  for (const ProfileNode& node : profile.nodes) {
    if (node.steps.empty() || !IsGpu(profile.strings[node.device])) continue;
    const NodeStep& step = node.steps.rbegin()->second;
    Use& use = by_device[profile.strings[node.device]];
    if (step.start != 0) use.start = std::min(use.start, step.start);
    use.end = std::max(use.end, step.end);
    for (const NodeStep::Execution& run : step.executions) {
      if (run.on_accelerator) use.busy = CappedSum(use.busy, run.micros);
    }
  }
  Reports reports;
  for (const auto& [device, use] : by_device) {
    if (use.end <= use.start) continue;
    const double share = static_cast<double>(use.busy) / static_cast<double>(use.end - use.start);
    reports.push_back(
        fmt::format("device: {} {}utilization: {:.2f}", device, share < 0.5 ? "low " : "", share));
  }
  return reports;
}

Reports CheckOperations(const Profile& profile) {
  const ProfileNode* batch_norm = nullptr;
  const ProfileNode* channels_last = nullptr;
  bool fuses = false;
  for (const ProfileNode& node : profile.nodes) {
    if (node.name.find("BatchNorm") != std::string::npos &&
        (batch_norm == nullptr || node.name < batch_norm->name)) {
      batch_norm = &node;
    }
    if (profile.strings[node.data_format] == "NHWC" && IsGpu(profile.strings[node.device]) &&
        (channels_last == nullptr || node.name < channels_last->name)) {
      channels_last = &node;
    }
    fuses = fuses || profile.strings[node.op].starts_with("FusedBatchNorm");
  }
  Reports reports;
  if (batch_norm != nullptr && !fuses) {
    reports.push_back(
        fmt::format("batch normalisation is made of separate ops, such as '{}'; one FusedBatchNorm "
                    "may be faster",
                    batch_norm->name));
  }
  if (channels_last != nullptr) {
    reports.push_back(fmt::format("ops on a GPU, such as '{}', use NHWC; NCHW may be faster",
                                  channels_last->name));
  }
  return reports;
}

Rows RowsByTime(const Profile& profile, ModelView view, std::int64_t depth, std::int64_t micros) {
  return MakeView(profile,
                  {.view = view, .order_by = "micros", .max_depth = depth, .min_micros = micros})
      .rows;
}

std::string Times(const ModelFigures& figures) {
  return fmt::format("cpu: {}, accelerator: {}, total: {}",
                     FormatFigure(figures.cpu_exec_micros, Unit::kMicros),
                     FormatFigure(figures.accelerator_exec_micros, Unit::kMicros),
                     FormatFigure(figures.exec_micros, Unit::kMicros));
}

void AddLine(std::string& text, const std::string& line) {
  text += (text.empty() ? "" : "\n") + line;
}

std::vector<std::size_t> ChildrenOf(const Rows& rows, std::size_t parent) {
  std::vector<std::size_t> children;
  for (std::size_t i = parent + 1; i < rows.size() && rows[i].depth > rows[parent].depth; ++i) {
    if (rows[i].depth == rows[parent].depth + 1) children.push_back(i);
  }
  return children;
}

// A line that calls only one other is taken for a library's, and ends the list.
// NOLINTNEXTLINE(misc-no-recursion): four levels at most
void ListLines(const Rows& rows, std::size_t parent, std::size_t level, std::string& text) {
  const std::vector<std::size_t> children = ChildrenOf(rows, parent);
  if (children.size() < 2 || level > 3) return;
  for (std::size_t i = 0; i < std::min(kTop, children.size()); ++i) {
    const ModelReport::Row& row = rows[children[i]];
    if (row.total.exec_micros < 1000) continue;
    AddLine(text, fmt::format("{}{}, {}", std::string(2 * level, ' '), row.name, Times(row.total)));
    ListLines(rows, children[i], level + 1, text);
  }
}

Reports CheckExpense(const Profile& profile) {
  Reports reports;
  const Rows ops = RowsByTime(profile, ModelView::kOp, kTop, 1);
  for (std::size_t i = 1; i < std::min(kTop + 1, ops.size()); ++i) {
    const double share = 100.0 * static_cast<double>(ops[i].own.exec_micros) /
                         static_cast<double>(ops[0].total.exec_micros);
    AddLine(i == 1 ? reports.emplace_back() : reports.back(),
            fmt::format("top {} operation type: {}, {} ({:.2f}%)", i, ops[i].name,
                        Times(ops[i].own), share));
  }
  const Rows scopes = RowsByTime(profile, ModelView::kScope, 2, 100);
  for (std::size_t i = 1; i < std::min(kTop + 1, scopes.size()); ++i) {
    AddLine(i == 1 ? reports.emplace_back() : reports.back(),
            fmt::format("top {} graph node: {}, {}", i, scopes[i].name, Times(scopes[i].own)));
  }
  if (!HasStacks(profile)) return reports;
  const Rows lines = RowsByTime(profile, ModelView::kCode, 100, 1);
  std::size_t fork = 0;
  while (ChildrenOf(lines, fork).size() == 1) ++fork;
  if (!ChildrenOf(lines, fork).empty()) ListLines(lines, fork, 0, reports.emplace_back());
  return reports;
}

}  // namespace

ModelAdvice MakeAdvice(const Profile& profile) {
  ModelAdvice advice{.checkers = {{"AcceleratorUtilizationChecker", CheckUtilization(profile)},
                                  {"ExpensiveOperationChecker", CheckExpense(profile)},
                                  {"OperationChecker", CheckOperations(profile)}},
                     .warnings = RunWarnings(profile)};
  if (profile.steps.empty())
    advice.warnings.emplace_back("most checks need times, and there is no RunMetadata");
  return advice;
}

}  // namespace stepscope::internal::model
