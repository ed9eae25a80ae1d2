#include "c_api/status.h"

#include <new>

namespace stepscope::internal::c_api {
namespace {

// On the heap, as the library's thread-local data must fit in what the loader keeps for dlopen().
thread_local std::string last_error;

stepscope_status Fail(stepscope_status status, const char* message) noexcept {
  try {
    last_error = message;
  } catch (const std::bad_alloc&) {
    last_error.clear();
  }
  return status;
}

}  // namespace

stepscope_status FailWithCurrentException() noexcept {
  try {
    throw;
  } catch (const Error& error) {
    return Fail(static_cast<stepscope_status>(error.code()), error.what());
  } catch (const std::bad_alloc&) {
    return Fail(STEPSCOPE_RESOURCE_EXHAUSTED, "out of memory");
  } catch (const std::exception& error) {
    return Fail(STEPSCOPE_INTERNAL, error.what());
  } catch (...) {
    return Fail(STEPSCOPE_UNKNOWN, "an unknown exception");
  }
}

stepscope_buffer BufferOf(std::string_view bytes) {
  char* const data = new char[bytes.size() + 1];
  data[bytes.copy(data, bytes.size())] = '\0';
  return {.data = data, .size = bytes.size()};
}

}  // namespace stepscope::internal::c_api

const char* stepscope_last_error() { return stepscope::internal::c_api::last_error.c_str(); }

const char* stepscope_version() { return STEPSCOPE_VERSION; }

void stepscope_buffer_free(stepscope_buffer* buffer) {
  if (buffer == nullptr) return;
  delete[] buffer->data;
  *buffer = {};
}
