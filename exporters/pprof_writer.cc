#include "exporters/pprof_writer.h"

#include <algorithm>
#include <array>
#include <bit>
#include <utility>

#include "base/text.h"
#include "proto/pprof_fields.h"

namespace stepscope::internal::exporters {
namespace {

namespace pprof = proto::pprof;

// The id of a pair of numbers, counting from 1, and whether the pair is new.
std::pair<std::uint32_t, bool> IdOfPair(StringTable& ids, std::uint32_t first,
                                        std::uint32_t second) {
  const auto key = std::bit_cast<std::array<char, 8>>(std::array{first, second});
  const std::size_t next = ids.size();
  const StringId id = ids.Intern({key.data(), key.size()});
  return {id, id == next};
}

}  // namespace

PprofWriter::PprofWriter(base::Sink& sink, std::string_view folded_name)
    : gzip_(sink), folded_name_(folded_name) {}

void PprofWriter::AddSampleType(std::string_view type, std::string_view unit) {
  out_.Message(pprof::Profile::kSampleType, [&](auto& fields) {
    fields.Varint(pprof::ValueType::kType, Intern(type));
    fields.Varint(pprof::ValueType::kUnit, Intern(unit));
  });
}

PprofWriter::StackId PprofWriter::Push(StackId callers, const Frame& frame) {
  const Stack outer = stacks_.at(callers);
  const bool is_folded = outer.depth >= kMaxPprofDepth;
  stacks_.push_back({.location = LocationOf(frame),
                     .is_folded = is_folded,
                     .depth = outer.depth + 1,
                     .kept_callers = is_folded ? outer.kept_callers : callers});
  return stacks_.size() - 1;
}

void PprofWriter::AddSample(StackId stack, std::span<const std::int64_t> values) {
  if (stacks_.at(stack).is_folded && folded_location_ == 0)
    folded_location_ = LocationOf({.function = folded_name_});
  out_.Message(pprof::Profile::kSample, [&](auto& sample) {
    for (StackId at = stack; at != kEmptyStack; at = stacks_[at].kept_callers) {
      sample.Varint(pprof::Sample::kLocationId, stacks_[at].location);
      if (stacks_[at].is_folded) sample.Varint(pprof::Sample::kLocationId, folded_location_);
    }
    for (const std::int64_t value : values) sample.Varint(pprof::Sample::kValue, value);
  });
}

void PprofWriter::AddComment(std::string_view comment) {
  out_.Varint(pprof::Profile::kComment, Intern(comment));
}

void PprofWriter::SetTime(std::int64_t start_unix_ns, std::int64_t duration_ns) {
  out_.Varint(pprof::Profile::kTimeNanos, start_unix_ns);
  out_.Varint(pprof::Profile::kDurationNanos, duration_ns);
}

void PprofWriter::Finish() {
  for (StringId id = 0; id < strings_.size(); ++id)
    out_.Bytes(pprof::Profile::kStringTable, strings_[id]);
  out_.Flush();
  gzip_.Finish();
}

StringId PprofWriter::Intern(std::string_view text) {
  return strings_.Intern(base::ToValidUtf8(text));
}

std::uint32_t PprofWriter::FunctionOf(const Frame& frame) {
  const StringId name = Intern(frame.function);
  const StringId file = Intern(frame.file);
  const auto [id, is_new] = IdOfPair(functions_, name, file);
  if (!is_new) return id;
  out_.Message(pprof::Profile::kFunction, [&, its_id = id](auto& function) {
    function.Varint(pprof::Function::kId, its_id);
    function.Varint(pprof::Function::kName, name);
    if (file != 0) function.Varint(pprof::Function::kFile, file);
  });
  return id;
}

std::uint32_t PprofWriter::LocationOf(const Frame& frame) {
  const std::uint32_t function = FunctionOf(frame);
  const auto number = static_cast<std::uint32_t>(std::max(frame.line, 0));
  const auto [id, is_new] = IdOfPair(locations_, function, number);
  if (!is_new) return id;
  out_.Message(pprof::Profile::kLocation, [&, its_id = id](auto& location) {
    location.Varint(pprof::Location::kId, its_id);
    location.Message(pprof::Location::kLine, [&](auto& line) {
      line.Varint(pprof::Location::kFunctionIdInLine, function);
      if (number != 0) line.Varint(pprof::Location::kNumberInLine, number);
    });
  });
  return id;
}

}  // namespace stepscope::internal::exporters
