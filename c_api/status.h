// How the C functions check their arguments and turn exceptions into statuses.
#pragma once

#include <string>
#include <string_view>

#include "stepscope/c_api.h"
#include "stepscope/error.h"

namespace stepscope::internal::c_api {

/// Keeps the message for stepscope_last_error(). Call it only while an exception is being handled.
stepscope_status FailWithCurrentException() noexcept;

template <typename Body>
stepscope_status Guarded(const Body& body) noexcept {
  try {
    body();
    return STEPSCOPE_OK;
  } catch (...) {
    return FailWithCurrentException();
  }
}

/// Throws Error if `pointer` is null.
template <typename T>
T* Required(T* pointer, std::string_view name) {
  if (pointer == nullptr) throw Error(ErrorCode::kInvalidArgument, std::string(name) + " is NULL");
  return pointer;
}

/// Sets `*result` to what `make` returns, or leaves it empty if that throws.
template <typename Result, typename Make>
stepscope_status Giving(Result* result, const Make& make) noexcept {
  return Guarded([&] {
    *Required(result, "the place for the result") = {};
    *result = make();
  });
}

stepscope_buffer BufferOf(std::string_view bytes);

inline const char* OrEmpty(const char* text) noexcept { return text == nullptr ? "" : text; }

}  // namespace stepscope::internal::c_api
