#include <algorithm>
#include <array>
#include <cmath>
#include <optional>
#include <span>

#include <fmt/core.h>

#include "base/readable.h"
#include "base/text.h"
#include "cli/commands.h"
#include "cli/interruption.h"
#include "cli/runtime/serving.h"
#include "cli/terminal.h"
#include "exporters/json_document.h"

namespace stepscope::internal::cli {
namespace {

using Figures = MonitorFigures;
using base::Micros;
using exporters::JsonDocument;

void AddTimes(JsonDocument& out, const Figures::Steps& steps) {
  out.Add({{"mean_us", Micros(steps.mean_ns)},
           {"p50_us", Micros(steps.p50_ns)},
           {"p99_us", Micros(steps.p99_ns)},
           {"min_us", Micros(steps.min_ns)},
           {"max_us", Micros(steps.max_ns)}});
}

void AddTables(JsonDocument& out, const Figures& figures) {
  // Each row has its name, and then what add(row) adds.
  const auto add_table = [&](std::string_view key, const auto& rows, const auto& add) {
    out.Key(key).Objects(rows, [&](JsonDocument& item, const auto& row) {
      item.Add({{"name", row.name}});
      add(row);
    });
  };
  add_table("steps_by_name", figures.steps_by_name, [&](const Figures::Steps& row) {
    out.Add({{"steps", row.count}});
    AddTimes(out, row);
  });
  add_table("devices", figures.devices, [&](const Figures::Device& row) {
    out.Add({{"model", row.model},
             {"busy_us", Micros(row.busy_ns)},
             {"utilization", Micros(row.busy_ns) / Micros(figures.window_ns)}});
  });
  add_table("spans", figures.spans, [&](const Figures::Spans& row) {
    out.Add({{"count", row.count},
             {"total_us", Micros(row.total_ns)},
             {"self_us", Micros(row.self_ns)}});
  });
  add_table("counters", figures.counters, [&](const Figures::Counter& row) {
    out.Add({{"per_second", row.per_second}, {"total", row.total}});
  });
  add_table("gauges", figures.gauges, [&](const Figures::Gauge& row) {
    out.Add({{"value", row.is_text ? exporters::JsonValue(row.text) : row.number}});
  });
  add_table("samplers", figures.samplers, [&](const Figures::Sampler& row) {
    out.Add({{"count", row.count}, {"p50", row.p50}, {"p90", row.p90}, {"p99", row.p99}});
  });
}

std::string FiguresJson(const Figures& figures, const JsonDocument::Style& style) {
  const Identity& identity = figures.identity;
  const auto job = identity.job.empty() ? std::nullopt : std::optional(identity.job);
  JsonDocument out(style);
  out.Add({{"host", figures.host},
           {"program", figures.program},
           {"pid", figures.pid},
           {"job", job},
           {"attempt", identity.attempt},
           {"rank", identity.rank},
           {"world_size", identity.world_size},
           {"end_unix_us", figures.end_unix_ns / 1000},
           {"window_us", Micros(figures.window_ns)},
           {"idle", figures.idle()},
           {"steps", figures.steps.count},
           {"open_steps", figures.open_steps},
           {"steps_per_second", figures.steps_per_second()}});
  AddTimes(out, figures.steps);
  out.Add({{"cpu_cores", figures.cpu_cores},
           {"resident_bytes", figures.resident_bytes},
           {"threads", figures.threads},
           {"warnings", figures.warnings}});
  AddTables(out, figures);
  return out.Finish();
}

// Bars from zero to the highest value. A blank stands for no step.
std::string Sparkline(std::string_view label, std::span<const std::int64_t> nanos,
                      std::size_t width) {
  constexpr std::array<std::string_view, 8> kBars = {"▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"};
  constexpr std::size_t kBesideBars = 28;
  nanos = nanos.last(std::min(nanos.size(), std::max(width, kBesideBars + 8) - kBesideBars));
  const auto highest = static_cast<double>(nanos.empty() ? 0 : std::ranges::max(nanos));
  if (highest <= 0) return {};
  std::string bars;
  for (const std::int64_t value : nanos) {
    bars += value <= 0 ? " "
                       : kBars.at(static_cast<std::size_t>(
                             std::lround(static_cast<double>(value) / highest * 7)));
  }
  return fmt::format("{:<11}{}  up to {}\n", label, bars, base::FormatDuration(highest));
}

// The windows so far, as lines to put under the latest.
class History {
 public:
  std::string AddAndDraw(const Figures& figures) {
    constexpr std::size_t kMostWindows = 500;
    for (auto [list, value] :
         {std::pair(&medians_, figures.steps.p50_ns), std::pair(&longest_, figures.steps.max_ns)}) {
      if (list->size() == kMostWindows) list->erase(list->begin());
      list->push_back(value);
    }
    const std::size_t width = OutputWidth();
    return Sparkline("window", figures.longest_steps_ns, width) +
           Sparkline("p50 so far", medians_, width) + Sparkline("max so far", longest_, width);
  }

 private:
  std::vector<std::int64_t> medians_;
  std::vector<std::int64_t> longest_;
};

// Draws over the last screen, with no blank one in between. What does not fit is cut, not scrolled.
std::string AsScreen(const std::string& text) {
  std::string screen = "\x1b[H\x1b[?7l";
  std::size_t lines_left = OutputHeight() - 1;
  for (std::size_t at = 0; at < text.size() && lines_left > 0; --lines_left) {
    const std::size_t end = text.find('\n', at);
    const bool cuts = lines_left == 1 && end + 1 < text.size();
    screen += (cuts ? "(a taller terminal shows more)" : text.substr(at, end - at)) + "\x1b[K\n";
    at = end + 1;
  }
  return screen + "\x1b[J\x1b[?7h";
}

void Watch(const Client& client, const MonitorOptions& options) {
  History history;
  for (std::int64_t shown = 0; !Interrupted() && (options.count == 0 || shown < options.count);
       ++shown) {
    const Figures figures = client.Monitor(options.duration, options.level);
    if (options.format == OutputFormat::kJson) {
      PrintResult(FiguresJson(figures, {.indented = false}));
      continue;
    }
    std::string text = ToText(figures, true);
    text.insert(std::min(text.find("\n\n"), text.size() - 1) + 1, history.AddAndDraw(figures));
    PrintResult(OutputIsTerminal() ? AsScreen(text) : text + "\n");
  }
}

}  // namespace

void Monitor(const MonitorOptions& options) {
  ClientOptions connection = OptionsFor(options.connection);
  connection.should_cancel = Interrupted;
  const Client client(options.address, connection);
  if (!options.watch) {
    const Figures figures = client.Monitor(options.duration, options.level);
    return PrintResult(options.format == OutputFormat::kJson ? FiguresJson(figures, {})
                                                             : ToText(figures));
  }
  CatchInterruptions();
  try {
    Watch(client, options);
  } catch (const Error&) {
    if (!Interrupted()) throw;
  }
}

}  // namespace stepscope::internal::cli
