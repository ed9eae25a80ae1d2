// What the findings, the terminal, JSON and the HTML page all say of an explanation.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>

#include "stepscope/explain.h"

namespace stepscope::internal::analysis {

struct BreakdownPart {
  std::string_view key;
  std::string_view label;
  std::int64_t Breakdown::* nanos;
  bool adds_up;  ///< To a typical step.
};

inline constexpr auto kBreakdownParts = std::to_array<BreakdownPart>({
    {"input_wait_us", "input wait", &Breakdown::input_wait_ns, true},
    {"host_compute_us", "host compute", &Breakdown::host_compute_ns, true},
    {"device_compute_us", "device compute", &Breakdown::device_compute_ns, true},
    {"copies_us", "copies", &Breakdown::copies_ns, true},
    {"exposed_communication_us", "communication, exposed", &Breakdown::exposed_communication_ns,
     true},
    {"idle_us", "idle, or in no span", &Breakdown::idle_ns, true},
    {"overlapped_communication_us", "also: communication behind compute",
     &Breakdown::overlapped_communication_ns, false},
    {"between_steps_us", "also: until the next step", &Breakdown::between_steps_ns, false},
});

/// How the steps were found, if that is not by their markers; otherwise empty.
std::string SourceNote(const Explanation& explanation);

/// The answer in one sentence.
std::string Headline(const Explanation& explanation);

/// "outer > inner > name", with the thread before it if that is not the step's own.
std::string PlaceOf(const Cause& cause);

/// The first few as a phrase: "load (+25.4 ms) and forward > matmul (+3.10 ms)".
std::string ListOf(const std::vector<Cause>& causes);

}  // namespace stepscope::internal::analysis
