#include "profiler/flight/ring_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <filesystem>
#include <thread>
#include <utility>
#include <vector>

#include "base/errors.h"
#include "profiler/write/format.h"
#include "recording/read_file.h"

namespace stepscope::internal::profiler {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void Fail(const std::string& path, int error_number) {
  throw base::SystemError("the flight recorder cannot create '" + path + "'", error_number);
}

bool IsInUse(const std::string& path) {
  if (std::error_code ignored; !fs::is_regular_file(path, ignored)) return false;
  const base::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  return file && recording::IsBeingRecorded(file.get());
}

// The ranks of a job start together, and must not all find the same name free. The wait is bounded,
// as anybody can lock a shared directory; O_EXCL then still keeps two processes out of one file.
base::Descriptor LockDirectory(const fs::path& directory) {
  constexpr int kTries = 2000;
  base::Descriptor lock(open(directory.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC));
  for (int i = 0; lock && i < kTries; ++i) {
    if (flock(lock.get(), LOCK_EX | LOCK_NB) == 0 || errno != EWOULDBLOCK) break;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return lock;
}

std::string OwnPath(const std::string& path) {
  return path + (getpid() <= kMostKeptRuns ? ".pid" : ".") + std::to_string(getpid());
}

bool IsChildsFile(std::string_view name, const std::string& stem) {
  if (!name.starts_with(stem + ".")) return false;
  name.remove_prefix(stem.size() + 1);
  const bool marked = name.starts_with("pid");
  if (marked) name.remove_prefix(3);
  int pid = 0;
  std::from_chars(name.begin(), name.end(), pid);
  return name.find_first_not_of("0123456789.") == std::string_view::npos &&
         pid > (marked ? 0 : kMostKeptRuns);
}

bool HasMagic(const fs::path& path) {
  const base::Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  auto start = decltype(recording::kMagic){};
  return file && read(file.get(), start.data(), start.size()) > 0 && start == recording::kMagic;
}

void RemoveOldChildren(const fs::path& path, std::size_t keep) {
  std::vector<std::pair<fs::file_time_type, fs::path>> ended;
  std::error_code error;
  for (fs::directory_iterator entry(path.parent_path(), error), end; entry != end;
       entry.increment(error)) {
    if (IsChildsFile(entry->path().filename().native(), path.filename()) && HasMagic(*entry) &&
        !IsInUse(entry->path())) {
      ended.emplace_back(entry->last_write_time(error), entry->path());
    }
  }
  std::ranges::sort(ended, std::greater());
  for (std::size_t i = keep; i < ended.size(); ++i) fs::remove(ended[i].second, error);
}

void SetAside(const std::string& path, int keep) {
  std::error_code error;
  const fs::file_status status = fs::symlink_status(path, error);
  if (!fs::exists(status)) return;
  if (!fs::is_regular_file(status)) {
    throw Error(ErrorCode::kInvalidArgument,
                "the flight recorder cannot use '" + path + "': it is there and is no plain file");
  }
  for (int run = keep; run > 0; --run) {
    const std::string from = run == 1 ? path : path + "." + std::to_string(run - 1);
    if (std::rename(from.c_str(), (path + "." + std::to_string(run)).c_str()) != 0 &&
        errno != ENOENT) {
      Fail(path, errno);
    }
  }
}

// Returns 0 or an error number.
int Reserve(int descriptor, std::size_t bytes) {
  rlimit limit{};
  // Going past the limit would raise SIGXFSZ, which kills.
  if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < bytes) return EFBIG;
  int error_number = EINTR;
  while (error_number == EINTR)
    error_number = posix_fallocate(descriptor, 0, static_cast<off_t>(bytes));
  return error_number;
}

}  // namespace

RingFile CreateRingFile(const FlightRecorderOptions& options, bool is_forked_child) {
  RingFile file{.path = options.path, .descriptor = base::Descriptor()};
  {
    const base::Descriptor lock = LockDirectory(fs::path(options.path).parent_path());
    if (is_forked_child || IsInUse(file.path)) {
      RemoveOldChildren(options.path, options.keep_children);
      file.path = OwnPath(options.path);
    }
    SetAside(file.path, options.keep_runs);
    file.descriptor =
        base::Descriptor(open(file.path.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600));
    if (!file.descriptor) Fail(file.path, errno);
    flock(file.descriptor.get(), LOCK_EX);
    if (lock) flock(lock.get(), LOCK_UN);  // a child forked meanwhile shares the descriptor
  }
  int error_number = Reserve(file.descriptor.get(), options.bytes);
  // Older runs make way, or they would keep every later one unrecorded. The last run stays.
  for (int run = options.keep_runs; error_number == ENOSPC && run > 1; --run) {
    const std::string older = file.path + "." + std::to_string(run);
    if (HasMagic(older) && unlink(older.c_str()) == 0)
      error_number = Reserve(file.descriptor.get(), options.bytes);
  }
  if (error_number != 0) {
    unlink(file.path.c_str());
    throw base::SystemError("the flight recorder cannot reserve " +
                                std::to_string(options.bytes >> 20U) + " MiB in '" + file.path +
                                "'",
                            error_number);
  }
  return file;
}

}  // namespace stepscope::internal::profiler
