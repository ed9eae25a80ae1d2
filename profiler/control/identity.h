// Who this process is: its place in a job, and an id that no other process has.
#pragma once

#include <cstdint>
#include <string>

#include "stepscope/api.h"
#include "stepscope/identity.h"

namespace stepscope::internal::profiler {

/// As GetIdentity(), but it does not read the environment again. A thread of ours must not, since
/// the program may be changing a variable at that moment.
STEPSCOPE_API Identity KnownIdentity();

/// Reads the environment again, as a program may set RANK after it has loaded this library. A
/// running recording is updated if that changes anything.
STEPSCOPE_API void RereadIdentity();

/// The pid of the process that forked or started this one, even if that has ended since.
std::int64_t ParentPid();

/// When this process was forked, or else when it loaded this library.
std::int64_t ProcessStartUnixNanos();

/// Sixteen random hexadecimal digits. A forked child has others.
STEPSCOPE_API std::string ProcessId();

}  // namespace stepscope::internal::profiler
