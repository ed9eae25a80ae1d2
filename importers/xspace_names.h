#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <fmt/core.h>

#include "importers/assembler.h"
#include "importers/formats.h"
#include "importers/recognize/args.h"
#include "proto/map_entry.h"
#include "proto/xspace_fields.h"
#include "trace/conventions.h"

namespace stepscope::internal::importers {

/// The stats that say what an event is, and do not become its arguments.
enum class StatUse : std::uint8_t {
  kArg,
  kUnwanted,
  kKind,
  kCategory,
  kRoot,
  kProducerType,
  kProducer,
  kConsumerType,
  kConsumer
};

struct StatName {
  StringId name = 0;  // also the text that a reference to it stands for
  StringId key = 0;
  StatUse use = StatUse::kUnwanted;
};

/// What an event's stats, and those of its metadata, add up to.
struct EventStats {
  std::vector<Trace::Arg> args;
  std::string_view kind;
  Trace::CategoryId category = 0;
  bool is_root = false;
  std::int64_t producer_type = 0;
  std::int64_t consumer_type = 0;
  std::vector<std::int64_t> produces;
  std::vector<std::int64_t> consumes;
};

/// The names of one plane, whose ids mean nothing outside it.
class PlaneNames {
 public:
  struct Event {
    StringId name = 0;
    EventStats stats;
  };

  PlaneNames(const WireField& plane, Assembler& out) : out_(&out) {
    const auto for_each_entry = [&](std::uint32_t map, const auto& visit) {
      plane.ForEach([&](const WireField& entry) {
        if (entry.number() == map && !entry.cut())
          visit(entry.IntAt(proto::MapEntry::kKey), entry.MessageAt(proto::MapEntry::kValue));
      });
    };
    for_each_entry(
        proto::xspace::Plane::kStatMetadata, [&](std::int64_t id, const WireField& metadata) {
          stats_[id] = Classify(metadata.MessageAt(proto::xspace::Metadata::kName).Bytes());
        });
    for_each_entry(
        proto::xspace::Plane::kEventMetadata,
        [&](std::int64_t id, const WireField& metadata) { events_[id] = ReadEvent(metadata); });
  }

  // A file that is cut short may have lost the names, which come after the events.
  const Event& EventAt(std::int64_t id) {
    const auto [found, added] = events_.try_emplace(id);
    if (added) {
      found->second.name = out_->Intern(fmt::format("(event {})", id));
      lacks_names_ = true;
    }
    return found->second;
  }
  [[nodiscard]] bool lacks_names() const { return lacks_names_; }

  // With `all`, even a stat that is not wanted as an argument.
  void ReadStat(const WireField& stat, EventStats& into, bool all = false) {
    const auto named = stats_.find(stat.IntAt(proto::xspace::Stat::kMetadataId));
    if (named == stats_.end()) return out_->LeaveOut("stats that have no name");
    const auto [text, key, use] = named->second;  // a copy: a reference value may add a name
    if (use == StatUse::kUnwanted && !all) return;
    const std::optional<Trace::Value> value = ValueOf(stat, use == StatUse::kKind);
    if (!value) return out_->LeaveOut("stats that hold bytes or nothing");
    const std::int64_t integer = AsInteger(out_->trace(), *value).value_or(0);
    switch (use) {
      case StatUse::kKind:
        into.kind = KnownKind(out_->trace().ToString(*value));
        break;
      case StatUse::kCategory:
        into.category = out_->Category(out_->trace().ToString(*value));
        break;
      case StatUse::kRoot:
        into.is_root = integer != 0;
        break;
      case StatUse::kProducerType:
        into.producer_type = integer;
        break;
      case StatUse::kProducer:
        into.produces.push_back(integer);
        break;
      case StatUse::kConsumerType:
        into.consumer_type = integer;
        break;
      case StatUse::kConsumer:
        into.consumes.push_back(integer);
        break;
      default:
        into.args.push_back({.key = key, .value = *value});
    }
  }

 private:
  static std::string_view KnownKind(std::string_view text) {
    const auto* const found = std::ranges::find(trace::kAllKinds, text);
    return found == trace::kAllKinds.end() ? std::string_view() : *found;
  }

  StatName Classify(std::string_view name) {
    static const std::map<std::string_view, StatUse> uses = {
        {trace::kKindKey, StatUse::kKind},
        {trace::kCategoryKey, StatUse::kCategory},
        {"_r", StatUse::kRoot},
        {"_pt", StatUse::kProducerType},
        {"_p", StatUse::kProducer},
        {"_ct", StatUse::kConsumerType},
        {"_c", StatUse::kConsumer}};
    const std::string_view stem = name.substr(0, name.size() - 1);
    const std::string_view key =
        name.ends_with('_') && std::ranges::count(trace::kReservedStats, stem) != 0 ? stem : name;
    StatUse use = out_->Wants(key) ? StatUse::kArg : StatUse::kUnwanted;
    if (const auto special = uses.find(name); special != uses.end()) use = special->second;
    return {.name = out_->Intern(name), .key = out_->Intern(key), .use = use};
  }

  Event ReadEvent(const WireField& metadata) {
    const std::string_view name = metadata.MessageAt(proto::xspace::Metadata::kName).Bytes();
    const std::string_view shown =
        metadata.MessageAt(proto::xspace::Metadata::kDisplayName).Bytes();
    Event event{.name = out_->Intern(name), .stats = {}};
    if (!shown.empty() && shown != name && out_->options().details) {
      event.stats.args.push_back(
          {.key = out_->Intern("display_name"), .value = Trace::Text{out_->Intern(shown)}});
    }
    metadata.ForEach([&](const WireField& field) {
      if (field.number() == proto::xspace::Metadata::kStats) ReadStat(field, event.stats);
    });
    return event;
  }

  std::optional<Trace::Value> ValueOf(const WireField& stat, bool bytes_are_text) {
    std::optional<Trace::Value> value;
    stat.ForEach([&](const WireField& field) {
      const std::uint32_t number = field.number();
      if (number == proto::xspace::Stat::kDouble) value = field.Double();
      if (number == proto::xspace::Stat::kUint64) value = static_cast<std::uint64_t>(field.Int());
      if (number == proto::xspace::Stat::kInt64) value = field.Int();
      if (number == proto::xspace::Stat::kString ||
          (number == proto::xspace::Stat::kBytes && bytes_are_text))
        value = Trace::Text{out_->Intern(field.Bytes())};
      if (number == proto::xspace::Stat::kRef) value = Trace::Text{stats_[field.Int()].name};
    });
    return value;
  }

  Assembler* out_;
  std::unordered_map<std::int64_t, StatName> stats_;
  std::unordered_map<std::int64_t, Event> events_;
  bool lacks_names_ = false;
};

}  // namespace stepscope::internal::importers
