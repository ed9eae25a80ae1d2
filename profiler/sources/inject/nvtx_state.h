// What NVTX's calls have to remember. None of it is destroyed at exit, when they may still come.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "stepscope/span.h"

namespace stepscope::internal::profiler::nvtx {

/// Domains and registered strings are both handles to text. The same text gives the same handle.
const std::string* Keep(std::string_view text);

/// Null is the default domain.
using Domain = const std::string*;

void NameCategory(Domain domain, std::uint32_t category, std::string_view name);
const std::string* CategoryName(Domain domain, std::uint32_t category);  ///< Null if it has none.

/// Another thread takes the name at its next push.
void NameThread(std::uint32_t tid, std::string_view name);

/// The calling thread's pushed ranges in a domain.
std::vector<Span>& RangesOf(Domain domain);

std::string ToUtf8(const wchar_t* text);

}  // namespace stepscope::internal::profiler::nvtx
