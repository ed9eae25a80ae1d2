// ThreadSanitizer cannot see gRPC's own locks, and would report all that they guard. So it is told
// not to check gRPC's threads, nor ours while they are inside gRPC. A suppression could not be as
// narrow: it would also match whatever our workers do, because gRPC's threads start them.
#pragma once

namespace stepscope::internal::service {

#ifdef __SANITIZE_THREAD__
void BeginUnchecked() noexcept;
void EndUnchecked() noexcept;
#else
inline void BeginUnchecked() noexcept {}
inline void EndUnchecked() noexcept {}
#endif

template <void (&kEnter)() noexcept, void (&kLeave)() noexcept>
class CheckingScope {
 public:
  CheckingScope() noexcept { kEnter(); }
  CheckingScope(const CheckingScope&) = delete;
  CheckingScope& operator=(const CheckingScope&) = delete;
  ~CheckingScope() { kLeave(); }
};

/// For a scope that calls gRPC.
using InsideGrpc = CheckingScope<BeginUnchecked, EndUnchecked>;

/// For a scope of our own code that gRPC calls, which is then checked again.
using CalledByGrpc = CheckingScope<EndUnchecked, BeginUnchecked>;

}  // namespace stepscope::internal::service
