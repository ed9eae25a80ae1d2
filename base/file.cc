#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <system_error>
#include <utility>

#include "base/errors.h"
#include "base/quiet_write.h"

namespace stepscope::internal::base {
namespace {

constexpr mode_t kPermissionBits = 0777;
constexpr mode_t kNewFileMode = 0666;

std::string NextTemporaryPath(const std::filesystem::path& target) {
  static std::atomic<unsigned> next_serial{0};
  return target.parent_path() / (".stepscope-" + std::to_string(getpid()) + "-" +
                                 std::to_string(next_serial.fetch_add(1)) + ".tmp");
}

}  // namespace

AtomicFile::AtomicFile(std::string path, Access access)
    : path_(std::move(path)), target_path_(path_) {
  struct stat existing{};
  const bool exists = stat(path_.c_str(), &existing) == 0;
  if (exists && !S_ISREG(existing.st_mode)) {
    descriptor_ = open(path_.c_str(), O_WRONLY | O_CLOEXEC);
    if (descriptor_ < 0) Fail(errno);
    return;
  }
  if (exists) {
    std::error_code error;
    target_path_ = std::filesystem::canonical(path_, error);
    if (error) Fail(error.value());
  }
  mode_t mode = exists ? existing.st_mode & kPermissionBits : kNewFileMode;
  if (access == Access::kOwnerOnly) mode = S_IRUSR | S_IWUSR;
  while (descriptor_ < 0) {
    temporary_path_ = NextTemporaryPath(target_path_);
    descriptor_ = open(temporary_path_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
    if (descriptor_ < 0 && errno != EEXIST) Fail(errno);
  }
}

AtomicFile::~AtomicFile() {
  if (descriptor_ >= 0) close(descriptor_);
  if (!temporary_path_.empty()) unlink(temporary_path_.c_str());
}

void AtomicFile::Write(std::string_view bytes) {
  if (const int error_number = WriteQuietly(descriptor_, bytes); error_number != 0)
    Fail(error_number);
}

void AtomicFile::Sync() {
  if (!temporary_path_.empty() && fsync(descriptor_) != 0) Fail(errno);
}

void AtomicFile::Commit() {
  // A network file system may report a failed write only on close.
  if (close(std::exchange(descriptor_, -1)) != 0 && errno != EINTR) Fail(errno);
  if (temporary_path_.empty()) return;
  if (std::rename(temporary_path_.c_str(), target_path_.c_str()) != 0) Fail(errno);
  temporary_path_.clear();
}

void AtomicFile::Fail(int error_number) const {
  throw SystemError("cannot write '" + path_ + "'", error_number);
}

void WriteFile(const std::string& path, std::string_view bytes) {
  AtomicFile file(path);
  file.Write(bytes);
  file.Commit();
}

std::string ReadFile(const std::string& path, std::size_t max_bytes) {
  const std::string action = "cannot read '" + path + "'";
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             std::fclose);
  if (file == nullptr) throw SystemError(action, errno);
  const auto check_size = [&](std::size_t size) {
    if (size <= max_bytes) return;
    throw Error(ErrorCode::kResourceExhausted,
                action + ": it is over the limit of " + std::to_string(max_bytes) + " bytes");
  };

  std::string bytes;
  struct stat status{};
  if (fstat(fileno(file.get()), &status) == 0 && S_ISREG(status.st_mode)) {
    check_size(static_cast<std::size_t>(status.st_size));
    bytes.reserve(static_cast<std::size_t>(status.st_size));
  }
  std::string piece(std::size_t{64} << 10U, '\0');
  while (std::feof(file.get()) == 0) {
    const std::size_t count = std::fread(piece.data(), 1, piece.size(), file.get());
    if (std::ferror(file.get()) != 0) throw SystemError(action, errno);
    check_size(bytes.size() + count);
    bytes.append(piece, 0, count);
  }
  return bytes;
}

void CheckWritable(const std::string& path) {
  std::error_code ignored;
  if (std::filesystem::is_fifo(path, ignored)) return;  // its reader would take a try for the end
  const AtomicFile never_committed(path);
}

void CreateDirectories(const std::string& path) {
  std::error_code error;
  std::filesystem::create_directories(path, error);
  if (error) throw SystemError("cannot create directory '" + path + "'", error.value());
}

}  // namespace stepscope::internal::base
