// The layout of a TensorBoard log directory.
#include <sys/stat.h>

#include <array>
#include <cerrno>
#include <ctime>
#include <filesystem>
#include <functional>
#include <set>
#include <string>
#include <system_error>
#include <vector>

#include "base/clock.h"
#include "base/errors.h"
#include "base/file.h"
#include "exporters/tensorboard/event_record.h"
#include "exporters/tensorflow/xspace.h"
#include "stepscope/export.h"

namespace stepscope {
namespace {

namespace fs = std::filesystem;

using internal::exporters::kEventFilePrefix;

std::string LocalTimeName(std::time_t time) {
  std::tm local{};
  localtime_r(&time, &local);
  std::array<char, 64> text{};
  return {text.data(), std::strftime(text.data(), text.size(), "%Y_%m_%d_%H_%M_%S", &local)};
}

// XProf caches what it derives beside the data, so a run's directory is never used twice. mkdir()
// decides between threads and processes that want the same name.
fs::path CreateRunDirectory(const fs::path& parent, const std::string& name) {
  constexpr mode_t kMode = 0777;
  for (int attempt = 1;; ++attempt) {
    const std::string suffix = (attempt < 10 ? "_0" : "_") + std::to_string(attempt);
    fs::path path = parent / (attempt == 1 ? name : name + suffix);
    if (mkdir(path.c_str(), kMode) == 0) return path;
    if (const int error_number = errno; error_number != EEXIST) {
      throw internal::base::SystemError("cannot create directory '" + path.string() + "'",
                                        error_number);
    }
  }
}

bool HasEventFile(const fs::path& logdir) {
  std::error_code error;
  for (fs::directory_iterator entry(logdir, error), end; entry != end; entry.increment(error)) {
    if (entry->path().filename().native().starts_with(kEventFilePrefix)) return true;
  }
  return false;
}

// Makes a run's directory, and has write(directory) fill it.
std::string AddRun(const std::string& logdir, const std::string& host,
                   const std::function<void(const fs::path&)>& write) {
  if (logdir.empty()) throw Error(ErrorCode::kInvalidArgument, "the log directory's name is empty");
  const fs::path root = logdir;
  const fs::path runs = root / "plugins" / "profile";
  const std::int64_t now = internal::base::UnixNanos() / 1'000'000'000;
  internal::base::CreateDirectories(runs);

  // Older TensorBoards pass over a directory that has no event file.
  if (!HasEventFile(root)) {
    const std::string marker =
        std::string(kEventFilePrefix) + std::to_string(now) + "." + host + ".profile-empty";
    internal::base::WriteFile(root / marker, internal::exporters::FrameRecord(
                                                 internal::exporters::FileVersionEvent(now)));
  }

  const fs::path run = CreateRunDirectory(runs, LocalTimeName(now));
  try {
    write(run);
  } catch (...) {
    std::error_code ignored;
    fs::remove_all(run, ignored);  // TensorBoard would list it as a run
    throw;
  }
  return run;
}

}  // namespace

std::string SaveForTensorBoard(const Trace& trace, const std::string& logdir) {
  trace.Validate();
  const std::vector<internal::exporters::Origin> origins = internal::exporters::OriginsOf(trace);
  return AddRun(logdir, origins[0].host, [&](const fs::path& run) {
    for (const internal::exporters::Origin& origin : origins) {
      internal::base::AtomicFile file(run / (origin.host + ".xplane.pb"));
      internal::exporters::WriteXSpaceOf(trace, origin, file);
      file.Commit();
    }
  });
}

std::string SaveXSpacesForTensorBoard(const std::vector<HostXSpace>& hosts,
                                      const std::string& logdir) {
  if (hosts.empty()) throw Error(ErrorCode::kInvalidArgument, "there is no XSpace to save");
  return AddRun(logdir, internal::exporters::HostAsFileName(hosts[0].host),
                [&](const fs::path& run) {
                  std::set<std::string> names;
                  for (const HostXSpace& host : hosts) {
                    std::string name = internal::exporters::HostAsFileName(host.host);
                    while (!names.insert(name).second) name += "_" + std::to_string(names.size());
                    internal::base::WriteFile(run / (name + ".xplane.pb"), host.xspace);
                  }
                });
}

}  // namespace stepscope
