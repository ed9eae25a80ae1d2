#pragma once

#include <cstdint>

namespace stepscope::internal::base {

/// Differs between a process and its forked child, so that state can tell that it was inherited.
std::uint32_t ForkCount() noexcept;

}  // namespace stepscope::internal::base
