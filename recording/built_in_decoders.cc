#include "recording/extension_decoder.h"
#include "recording/gpu/device_joiner.h"

namespace stepscope::internal::recording {

ExtensionDecoders BuiltInDecoders() {
  return {{SourceId::kGpu, [](Trace& trace) { return std::make_unique<DeviceJoiner>(trace); }}};
}

}  // namespace stepscope::internal::recording
