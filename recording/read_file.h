// Reading `.stepscope` files. All throw Error.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "stepscope/api.h"
#include "stepscope/identity.h"
#include "stepscope/trace.h"

namespace stepscope::internal::recording {

/// Whether bytes that start with `head` claim to be a recording.
STEPSCOPE_API bool LooksLikeRecording(std::string_view head);

/// Whether a running process records into the open file.
bool IsBeingRecorded(int descriptor) noexcept;

/// From bytes that nobody is writing.
STEPSCOPE_API Trace ParseRecording(std::string_view bytes);

/// From a file that a process may still record into. Nothing if it is no plain file that starts as
/// a recording does.
STEPSCOPE_API std::optional<Trace> ReadRecordingFile(const std::string& path);

/// What a recording's header says, which is enough to tell which files belong together.
struct Summary {
  Identity identity;
  std::string id;  ///< See Trace::Process::id. It is empty in version 1, as is `identity`.
  std::string host;
  std::int64_t pid = 0;
  std::int64_t parent_pid = 0;
  std::int64_t from_unix_ns = 0;  ///< When its process began or, in version 1, the recording did.
  std::int64_t to_unix_ns = 0;    ///< Its process's last sign of life.
  bool is_triggered = false;
};

/// Reads only the header of a file that ReadRecordingFile() would read, or else gives nothing.
STEPSCOPE_API std::optional<Summary> PeekRecording(const std::string& path);

/// If the file is a recording whose process has ended, gives back the space that it never used.
STEPSCOPE_API void ShrinkEndedRecording(const std::string& path);

}  // namespace stepscope::internal::recording
