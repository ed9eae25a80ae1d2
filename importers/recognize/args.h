// Producers disagree on whether a number is a number or text. These take either.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include "stepscope/trace.h"

namespace stepscope::internal::importers {

/// The first of int64, uint64 and double that the whole of `text` is.
std::optional<Trace::Value> ParseNumber(std::string_view text);
std::optional<std::int64_t> ParseInteger(std::string_view text);

std::optional<Trace::Value> AsNumber(const Trace& trace, const Trace::Value& value);

/// An unsigned value keeps its bits.
std::optional<std::int64_t> AsInteger(const Trace& trace, const Trace::Value& value);
std::optional<std::int64_t> IntegerArg(const Trace& trace, Trace::ArgRange args,
                                       std::string_view key);

/// Adds or replaces one argument of a span. The others, which may be shared, are copied.
void SetArg(Trace& trace, Trace::Span& span, std::string_view key, const Trace::Value& value);

}  // namespace stepscope::internal::importers
