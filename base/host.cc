#include "base/host.h"

#include <sys/utsname.h>

#include <cerrno>

namespace stepscope::internal::base {

std::string HostName() {
  utsname system{};
  if (uname(&system) != 0 || system.nodename[0] == '\0') return "localhost";
  return system.nodename;
}

std::string ProgramName() { return program_invocation_short_name; }

}  // namespace stepscope::internal::base
