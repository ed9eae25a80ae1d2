#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "base/sink.h"
#include "stepscope/api.h"

namespace stepscope::internal::base {

/// A file that appears whole or not at all. Bytes go to a hidden file beside `path`, which Commit()
/// renames; without Commit() it is removed, and whatever was at `path` stays.
///
/// A link is followed, not replaced. A pipe or device cannot be replaced, so it is written to.
class STEPSCOPE_API AtomicFile final : public Sink {
 public:
  enum class Access : std::uint8_t { kUsual, kOwnerOnly };

  explicit AtomicFile(std::string path, Access access = Access::kUsual);
  ~AtomicFile() override;

  void Write(std::string_view bytes) override;

  /// Waits until what was written is on the disk, for a file that must outlast the machine.
  void Sync();

  void Commit();

 private:
  [[noreturn]] void Fail(int error_number) const;

  std::string path_;            // as the caller spelled it, for messages
  std::string target_path_;     // with links resolved
  std::string temporary_path_;  // empty when there is nothing to rename or remove
  int descriptor_ = -1;
};

/// Replaces the file at `path` with `bytes`, as AtomicFile does.
STEPSCOPE_API void WriteFile(const std::string& path, std::string_view bytes);

/// The whole of a file or pipe. Throws Error if it cannot be read or is over `max_bytes`.
STEPSCOPE_API std::string ReadFile(const std::string& path, std::size_t max_bytes);

/// Throws the Error that writing `path` would most likely end in, so that it can come before the
/// work.
STEPSCOPE_API void CheckWritable(const std::string& path);

/// Creates a directory and any missing parents.
STEPSCOPE_API void CreateDirectories(const std::string& path);

}  // namespace stepscope::internal::base
