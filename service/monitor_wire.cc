#include "service/monitor_wire.h"

#include <concepts>
#include <optional>
#include <tuple>
#include <type_traits>

#include <protozero/pbf_writer.hpp>

#include "base/wire_message.h"

namespace stepscope::internal::service {
namespace {

using Figures = MonitorFigures;

// The schema: a member's field number is its place in its list, from 1. Add only at the end.
template <typename Struct>
auto FieldsOf(Struct& s) {
  using Plain = std::remove_const_t<Struct>;
  if constexpr (std::same_as<Plain, Figures::Steps>) {
    return std::tie(s.name, s.count, s.mean_ns, s.p50_ns, s.p99_ns, s.min_ns, s.max_ns);
  } else if constexpr (std::same_as<Plain, Figures::Spans>) {
    return std::tie(s.name, s.count, s.total_ns, s.self_ns);
  } else if constexpr (std::same_as<Plain, Figures::Counter>) {
    return std::tie(s.name, s.per_second, s.total);
  } else if constexpr (std::same_as<Plain, Figures::Gauge>) {
    return std::tie(s.name, s.number, s.is_text, s.text);
  } else if constexpr (std::same_as<Plain, Figures::Sampler>) {
    return std::tie(s.name, s.count, s.p50, s.p90, s.p99);
  } else if constexpr (std::same_as<Plain, Figures::Device>) {
    return std::tie(s.name, s.model, s.busy_ns);
  } else if constexpr (std::same_as<Plain, Identity>) {
    return std::tie(s.job, s.attempt, s.rank, s.world_size);
  } else {
    return std::tie(s.host, s.program, s.pid, s.end_unix_ns, s.window_ns, s.steps, s.steps_by_name,
                    s.open_steps, s.longest_steps_ns, s.cpu_cores, s.resident_bytes, s.threads,
                    s.spans, s.counters, s.gauges, s.samplers, s.warnings, s.devices, s.identity);
  }
}

template <typename Value>
concept List = std::same_as<Value, std::vector<typename Value::value_type>>;

template <typename Struct>
std::string Serialized(const Struct& value);

template <typename Value>
void Write(protozero::pbf_writer& out, std::uint32_t number, const Value& value) {
  if constexpr (std::integral<Value>) {
    out.add_int64(number, value);
  } else if constexpr (std::floating_point<Value>) {
    out.add_double(number, value);
  } else if constexpr (std::same_as<Value, std::string>) {
    out.add_bytes(number, value);
  } else if constexpr (std::same_as<Value, std::optional<std::int64_t>>) {
    if (value) out.add_int64(number, *value);
  } else if constexpr (List<Value>) {
    for (const auto& item : value) Write(out, number, item);
  } else {
    out.add_message(number, Serialized(value));
  }
}

template <typename Struct>
std::string Serialized(const Struct& value) {
  std::string bytes;
  protozero::pbf_writer out(bytes);
  std::uint32_t number = 0;
  std::apply([&](const auto&... fields) { (Write(out, ++number, fields), ...); }, FieldsOf(value));
  return bytes;
}

template <typename Value>
Value Parsed(std::string_view bytes);

template <typename Value>
void Read(const base::WireMessage& in, std::uint32_t number, Value& value) {
  if constexpr (std::integral<Value>) {
    value = static_cast<Value>(in.Integer(number));
  } else if constexpr (std::floating_point<Value>) {
    value = in.Double(number);
  } else if constexpr (std::same_as<Value, std::vector<std::int64_t>>) {
    value = in.Integers(number);
  } else if constexpr (std::same_as<Value, std::optional<std::int64_t>>) {
    if (!in.Integers(number).empty()) value = in.Integer(number);
  } else if constexpr (List<Value>) {
    for (const std::string_view item : in.Repeated(number))
      value.push_back(Parsed<typename Value::value_type>(item));
  } else {
    value = Parsed<Value>(in.Bytes(number));
  }
}

template <typename Value>
Value Parsed(std::string_view bytes) {
  Value value;
  if constexpr (std::same_as<Value, std::string>) {
    value = bytes;
  } else {
    const base::WireMessage in(bytes);
    std::uint32_t number = 0;
    std::apply([&](auto&... fields) { (Read(in, ++number, fields), ...); }, FieldsOf(value));
  }
  return value;
}

}  // namespace

std::string SerializeFigures(const MonitorFigures& figures) { return Serialized(figures); }

MonitorFigures ParseFigures(std::string_view bytes) { return Parsed<MonitorFigures>(bytes); }

}  // namespace stepscope::internal::service
