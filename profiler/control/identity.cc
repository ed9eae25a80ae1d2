#include "profiler/control/identity.h"

#include "stepscope/profiler.h"

namespace stepscope {
namespace {
Identity identity_set;
}
void SetIdentity(const Identity& identity) { identity_set = identity; }
Identity GetIdentity() { return identity_set; }
Identity internal::profiler::KnownIdentity() { return identity_set; }
std::string internal::profiler::ProcessId() { return "0123456789abcdef"; }
}  // namespace stepscope
