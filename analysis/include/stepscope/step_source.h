#pragma once

#include <cstdint>

namespace stepscope {

/// How the steps of a trace were found.
enum class StepSource : std::uint8_t {
  kMarkers,    ///< The program marked them.
  kNamed,      ///< They are the spans whose name the caller gave.
  kRepeating,  ///< There are no markers, so they are the outermost span that repeats.
  kNone,       ///< Nothing repeats, so the whole trace stands for one step.
};

}  // namespace stepscope
