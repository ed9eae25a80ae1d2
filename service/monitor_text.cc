#include <fmt/chrono.h>
#include <fmt/core.h>

#include "base/readable.h"
#include "base/text.h"
#include "base/utc.h"
#include "stepscope/monitor.h"
#include "terminal/columns.h"

namespace stepscope {
namespace {

using internal::base::Counted;
using internal::base::Time;

std::string Name(std::string_view name) {
  constexpr std::size_t kMostBytes = 100;
  const std::string_view cut = internal::base::CutUtf8(name, kMostBytes);
  return internal::base::ToTerminalText(cut) + (cut.size() < name.size() ? "..." : "");
}

// Four significant digits, and no exponent for sizes that people count in.
std::string Number(double value) {
  const double size = std::abs(value);
  return size >= 1000 && size < 1e12 ? fmt::format("{:.0f}", value) : fmt::format("{:.4g}", value);
}

// A line for the job and a line for the rank, each only if something is known of it.
std::string PlaceInJob(const Identity& identity) {
  std::string text;
  if (!identity.job.empty() || identity.attempt) {
    text += fmt::format("job        {}{}\n", identity.job.empty() ? "unnamed" : Name(identity.job),
                        identity.attempt ? fmt::format(", attempt {}", *identity.attempt) : "");
  }
  if (identity.rank || identity.world_size) {
    text +=
        fmt::format("rank       {}{}\n", identity.rank ? std::to_string(*identity.rank) : "unknown",
                    identity.world_size ? fmt::format(" of {}", *identity.world_size) : "");
  }
  return text;
}

std::string StepTimes(const MonitorFigures::Steps& steps) {
  return fmt::format("mean {}, p50 {}, p99 {}, min {}, max {}", Time(steps.mean_ns),
                     Time(steps.p50_ns), Time(steps.p99_ns), Time(steps.min_ns),
                     Time(steps.max_ns));
}

std::string Steps(const MonitorFigures& figures) {
  if (figures.idle()) return "steps      none: the job is idle, or marks no steps\n";
  if (figures.steps.count == 0) {
    return fmt::format(
        "steps      none ended, and {} still open: the job hangs, or needs a longer window\n",
        figures.open_steps);
  }
  std::string text =
      fmt::format("steps      {}, or {} per second\nstep time  {}\n", figures.steps.count,
                  Number(figures.steps_per_second()), StepTimes(figures.steps));
  if (figures.steps_by_name.size() < 2) return text;
  for (const MonitorFigures::Steps& steps : figures.steps_by_name) {
    text += fmt::format("{:>9}  {}: {}\n", steps.count, Name(steps.name), StepTimes(steps));
  }
  return text;
}

template <typename Row, typename Format>
std::string Table(const std::vector<Row>& rows, const std::string& heading, const Format& format) {
  std::string text = rows.empty() ? "" : "\n" + heading + "\n";
  for (const Row& row : rows) text += format(row) + "  " + Name(row.name) + "\n";
  return text;
}

std::string Columns(std::initializer_list<std::string> cells) {
  std::string line;
  for (const std::string& cell : cells)
    line += (line.empty() ? "" : " ") + internal::terminal::AlignedRight(cell, 10);
  return line;
}

std::string Details(const MonitorFigures& figures) {
  using F = MonitorFigures;
  const auto share = [&](std::int64_t nanos) {
    return fmt::format("{:.1f}%",
                       100 * static_cast<double>(nanos) / static_cast<double>(figures.window_ns));
  };
  return Table(figures.spans, Columns({"self", "of window", "total", "count"}) + "  span",
               [&](const F::Spans& row) {
                 return Columns({Time(row.self_ns), share(row.self_ns), Time(row.total_ns),
                                 std::to_string(row.count)});
               }) +
         Table(figures.counters, Columns({"per second", "total"}) + "  counter",
               [](const F::Counter& row) {
                 return Columns({Number(row.per_second), Number(row.total)});
               }) +
         Table(figures.gauges, Columns({"value"}) + "  gauge",
               [](const F::Gauge& row) {
                 return Columns({row.is_text ? Name(row.text) : Number(row.number)});
               }) +
         Table(figures.samplers, Columns({"samples", "p50", "p90", "p99"}) + "  sampler",
               [](const F::Sampler& row) {
                 const auto cell = [&](double value) {
                   return row.count == 0 ? "-" : Number(value);
                 };
                 return Columns(
                     {std::to_string(row.count), cell(row.p50), cell(row.p90), cell(row.p99)});
               });
}

}  // namespace

std::string ToText(const MonitorFigures& figures, bool with_time) {
  std::string text = fmt::format("{} (pid {} on {}), over {}", Name(figures.program), figures.pid,
                                 Name(figures.host), Time(figures.window_ns));
  if (with_time) {
    text +=
        fmt::format(" until {:%Y-%m-%d %H:%M:%S} UTC", internal::base::UtcOf(figures.end_unix_ns));
  }
  text += "\n" + PlaceInJob(figures.identity) + Steps(figures);
  text += fmt::format("CPU        {:.0f}% of one core, in {}\nmemory     {} resident\n",
                      100 * figures.cpu_cores,
                      Counted(static_cast<std::uint64_t>(figures.threads), "thread"),
                      internal::base::FormatBytes(figures.resident_bytes));
  for (const MonitorFigures::Device& device : figures.devices) {
    text += fmt::format(
        "{}{:.0f}% busy{}\n", internal::terminal::AlignedLeft(Name(device.name), 11),
        100 * static_cast<double>(device.busy_ns) / static_cast<double>(figures.window_ns),
        device.model.empty() ? "" : ", " + Name(device.model));
  }
  for (const std::string& warning : figures.warnings)
    text += internal::terminal::Wrapped("warning: " + warning, 100);
  return text + Details(figures);
}

}  // namespace stepscope
