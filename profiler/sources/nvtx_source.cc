#include "profiler/sources/nvtx_source.h"

#include "base/forks.h"
#include "profiler/sources/switch_source.h"
#include "profiler/write/current_writer.h"

namespace stepscope::internal::profiler {
namespace {

constinit std::atomic<int> nvtx_users{0};

[[maybe_unused]] const bool kNvtxHandlesForks =
    base::HandleForks(base::ForkParticipant::kNvtxSource, {.in_child = [] { nvtx_users = 0; }});

}  // namespace

std::unique_ptr<Source> MakeNvtxSource() {
  return std::make_unique<SwitchSource>(SourceId::kNvtx, nvtx_users);
}

bool IsRecordingNvtx() noexcept {
  if (!IsRecording()) return false;
  if (nvtx_users == 0) StartAwaitedRecorder();
  return nvtx_users != 0;
}

}  // namespace stepscope::internal::profiler
