// Reports in tfprof's layout, to the character, so that what reads its tables reads these.
#include <algorithm>
#include <iterator>
#include <map>
#include <set>
#include <utility>

#include <fmt/core.h>

#include "base/text.h"
#include "model/figures.h"
#include "model/options.h"
#include "terminal/columns.h"

namespace stepscope {
namespace {

using internal::base::ToTerminalText;
using internal::model::FigureSpec;
using internal::model::FormatFigure;
using internal::model::GroupsNodes;
using internal::model::Unit;
using Row = ModelReport::Row;
using Cells = std::vector<std::string>;

// Indenting further would make a long chain's text grow with the square of its length.
constexpr std::size_t kMaxIndentedDepth = 1000;

template <typename Texts>
std::string Join(const Texts& texts, std::string_view between) {
  std::string joined;
  bool is_first = true;
  for (const auto& text : texts)
    joined.append(std::exchange(is_first, false) ? "" : between) += text;
  return joined;
}

std::string ShapeText(const Shape& shape) {
  Cells sizes;
  for (const std::int64_t size : shape) sizes.push_back(std::to_string(size));
  return Join(sizes, "x");
}

std::string InputShapes(const ModelReport::Node& node, std::string_view between) {
  Cells inputs;
  for (const Shape& shape : node.input_shapes) {
    inputs.push_back(
        fmt::format("{}:{}", inputs.size(), shape.empty() ? "unknown" : ShapeText(shape)));
  }
  return Join(inputs, between);
}

// The nodes of an op type, grouped by the shapes of their inputs.
std::string InputShapeLines(const Row& row) {
  std::map<std::string, ModelFigures> by_shapes;
  for (const ModelReport::Node& node : row.nodes)
    by_shapes[InputShapes(node, ",\t")] += node.figures;
  std::vector<std::pair<std::string, ModelFigures>> groups(by_shapes.begin(), by_shapes.end());
  // NOLINTNEXTLINE(modernize-use-ranges): tfprof's ties are those of this algorithm
  std::sort(groups.begin(), groups.end(),
            [](const auto& a, const auto& b) { return a.second.run_count > b.second.run_count; });
  std::string text = "\n";
  for (const auto& [shapes, sum] : groups) {
    text +=
        fmt::format("input_type: {}\t(run*{}|defined*{})\texec_time: {}\n", shapes, sum.run_count,
                    sum.definition_count, FormatFigure(sum.exec_micros, Unit::kMicros));
  }
  return text + "\n";
}

std::string Devices(const Row& row) {
  std::set<std::string_view> devices;
  for (const ModelReport::Node& node : row.nodes) devices.insert(node.device);
  return ToTerminalText(Join(devices, "|"));
}

std::string Types(const Row& row) {
  std::set<std::string_view> types;
  for (const ModelReport::Node& node : row.nodes)
    types.insert(node.types.begin(), node.types.end());
  return ToTerminalText(Join(types, "|"));
}

std::string Rate(double rate) {
  if (rate == 0) return "--";
  return rate < 0.005 ? "<0.01" : fmt::format("{:.2f}", rate);
}

class TablePrinter {
 public:
  TablePrinter(const ModelReport& report, std::string& text)
      : report_(&report), options_(&report.options), text_(&text) {
    for (const FigureSpec& figure : internal::model::kFigures) {
      if (Selects(figure.option) || (figure.unit == Unit::kMicros && Selects("micros")))
        figures_.push_back(&figure);
    }
    if (!GroupsNodes(options_->view)) return;
    std::ranges::stable_partition(
        figures_, [](const FigureSpec* figure) { return figure->unit != Unit::kCount; });
  }

  void PrintKey() {
    constexpr std::string_view kRows[] = {
        "a row for each node and each scope in the nodes' names, as own/total",
        "a row for each op type, as own (share of it and all below, own share)",
        "a row for each node, under the first that reads it, as own/total",
        "a row for each source line that made nodes, under its caller, as own/total"};
    *text_ += fmt::format("Doc:\n{}: {}.\n", NameOf(options_->view),
                          kRows[static_cast<std::size_t>(options_->view)]);
    for (const FigureSpec* const figure : figures_)
      *text_ += fmt::format("{}: {}.\n", figure->heading, figure->meaning);
    if (Selects("throughput")) {
      *text_ += "achieved: FLOPs, and the bytes of inputs and outputs, over the time they took.\n";
    }
  }

  void PrintTable() {
    Cells headings;
    for (const FigureSpec* const figure : figures_) headings.emplace_back(figure->heading);
    const std::pair<std::string_view, const char*> others[] = {
        {"device", "assigned devices"},
        {"op_types", "op types"},
        {"occurrence",
         GroupsNodes(options_->view) ? "op occurrence (run|defined)" : "op count (run|defined)"},
        {"input_shapes", "input shapes"},
        {"throughput", "achieved GFLOP/s | achieved GB/s"}};
    for (const auto& [option, heading] : others) {
      if (Selects(option)) headings.emplace_back(heading);
    }
    *text_ += "node name | " + Join(headings, " | ") + "\n";
    for (const Row& row : report_->rows) {
      if (options_->view != ModelView::kOp) {
        PrintTreeRow(row);
      } else if (row.depth > 0) {
        PrintOpRow(row);
      }
    }
  }

 private:
  [[nodiscard]] bool Selects(std::string_view name) const {
    return internal::model::Selects(*options_, name);
  }

  static std::string OwnAndTotal(const Row& row, std::int64_t own, std::int64_t total, Unit unit) {
    return (row.accounted ? FormatFigure(own, unit) : "--") + "/" + FormatFigure(total, unit);
  }

  void PrintTreeRow(const Row& row) {
    const bool is_code = options_->view == ModelView::kCode;
    cells_.clear();
    for (const FigureSpec* const figure : figures_) {
      const bool is_params = figure->value == &ModelFigures::parameters;
      if (is_params && !is_code && !row.nodes.at(0).shape.empty())
        cells_.push_back(ShapeText(row.nodes[0].shape));
      cells_.push_back(
          OwnAndTotal(row, row.own.*figure->value, row.total.*figure->value, figure->unit));
      if (figure->unit == Unit::kCount) cells_.back() += is_params ? " params" : " flops";
    }
    AddTreeDetails(row, is_code);
    if (row.depth <= kMaxIndentedDepth) {
      text_->append(2 * row.depth, ' ');
    } else {
      *text_ += fmt::format("[depth {}] ", row.depth);
    }
    text_->append(ToTerminalText(row.name)).append(" (").append(Join(cells_, ", ")).append(")\n");
  }

  void AddTreeDetails(const Row& row, bool is_code) {
    if (Selects("device") && (is_code ? !row.nodes.empty() : !row.nodes.at(0).device.empty()))
      cells_.push_back(Devices(row));
    if (Selects("op_types")) cells_.push_back(Types(row));
    if (Selects("occurrence")) {
      cells_.push_back(
          is_code ? "occurrence N/A in code view"
                  : OwnAndTotal(row, row.own.run_count, row.total.run_count, Unit::kCount) + "|" +
                        OwnAndTotal(row, 1, row.total.definition_count, Unit::kCount));
    }
    if (Selects("input_shapes"))
      cells_.push_back(is_code ? "input_shapes N/A in code view"
                               : InputShapes(row.nodes.at(0), "|"));
    if (Selects("throughput")) {
      cells_.push_back(fmt::format("{}/{} GFLOP/s, {}/{} GB/s", Rate(row.own.gflops_per_second()),
                                   Rate(row.total.gflops_per_second()),
                                   Rate(row.own.gigabytes_per_second()),
                                   Rate(row.total.gigabytes_per_second())));
    }
  }

  [[nodiscard]] std::string WithShares(const Row& row, const FigureSpec& figure) const {
    const std::int64_t own = row.own.*figure.value;
    const std::int64_t total = row.total.*figure.value;
    const bool has_shares = (figure.unit == Unit::kBytes ? own : total) > 0;
    const auto share = [&](std::int64_t part) {
      const auto whole = static_cast<double>(report_->total().*figure.value);
      return has_shares ? 100.0 * static_cast<double>(part) / whole : 0.0;
    };
    const std::string noun = figure.unit == Unit::kCount ? fmt::format(" {}", figure.option) : "";
    return fmt::format("{:>30}",
                       fmt::format("{}{} ({:.2f}%, {:.2f}%)", FormatFigure(own, figure.unit), noun,
                                   share(total), share(own)));
  }

  void PrintOpRow(const Row& row) {
    cells_.clear();
    for (const FigureSpec* const figure : figures_) cells_.push_back(WithShares(row, *figure));
    if (Selects("device")) cells_.push_back(Devices(row));
    if (Selects("op_types")) cells_.push_back(Types(row));
    if (Selects("occurrence")) {
      cells_.push_back(
          fmt::format("{:>10}", fmt::format("{}|{}", row.own.run_count, row.nodes.size())));
    }
    if (Selects("throughput")) {
      cells_.push_back(fmt::format("{:>8} GFLOP/s, {:>7} GB/s", Rate(row.own.gflops_per_second()),
                                   Rate(row.own.gigabytes_per_second())));
    }
    *text_ +=
        internal::terminal::AlignedLeft(ToTerminalText(row.name), 25) + Join(cells_, ", ") + "\n";
    if (Selects("input_shapes")) *text_ += InputShapeLines(row);
  }

  const ModelReport* report_;
  const ModelOptions* options_;
  std::string* text_;
  std::vector<const FigureSpec*> figures_;
  Cells cells_;
};

std::string WarningLines(const std::vector<std::string>& warnings) {
  std::string text;
  for (const std::string& warning : warnings) text += "warning: " + ToTerminalText(warning) + "\n";
  return text.empty() ? text : text + "\n";
}

}  // namespace

std::string ToText(const ModelReport& report) {
  std::string text;
  TablePrinter printer(report, text);
  printer.PrintKey();
  text += "\n" + WarningLines(report.warnings) + "Profile:\n";
  printer.PrintTable();
  return text;
}

std::string ToText(const ModelAdvice& advice) {
  std::string text = WarningLines(advice.warnings);
  for (const ModelAdvice::Checker& checker : advice.checkers) {
    text += checker.name + ":\n";
    for (const std::string_view report : checker.reports) {
      for (std::size_t begin = 0; begin <= report.size();) {
        const std::size_t end = std::min(report.find('\n', begin), report.size());
        text += ToTerminalText(report.substr(begin, end - begin)) + "\n";
        begin = end + 1;
      }
    }
    text += "\n";
  }
  return text;
}

}  // namespace stepscope
