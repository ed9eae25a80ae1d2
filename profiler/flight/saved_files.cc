#include "profiler/flight/saved_files.h"

#include <array>
#include <cstdio>
#include <filesystem>
#include <set>

#include "base/file.h"
#include "base/utc.h"
#include "recording/write_file.h"

namespace stepscope::internal::profiler {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kPrefix = "flight-";
constexpr std::string_view kEnding = ".stepscope";

// In UTC, to the millisecond, so that names sort by time.
std::string TimeName(std::int64_t unix_ns) {
  const std::tm utc = base::UtcOf(unix_ns);
  std::array<char, 96> text{};  // not strftime(), which takes the lock that UtcOf() avoids
  std::snprintf(text.data(), text.size(), "%04d%02d%02dT%02d%02d%02d.%03dZ", utc.tm_year + 1900,
                utc.tm_mon + 1, utc.tm_mday, utc.tm_hour, utc.tm_min, utc.tm_sec,
                static_cast<int>(unix_ns / 1'000'000 % 1000));
  return text.data();
}

// Only names that SaveTriggered() could have given.
bool IsSavedName(std::string_view name) {
  const std::size_t zone = kPrefix.size() + TimeName(0).size() - 1;
  return name.starts_with(kPrefix) && name.ends_with(kEnding) && name.size() > zone &&
         name.substr(zone).starts_with("Z-");
}

void RemoveOldest(const FlightTriggers& triggers, const fs::path& just_saved) {
  std::error_code error;
  std::set<fs::path, std::greater<>> newest_first;
  for (fs::directory_iterator entry(triggers.directory, error), end; entry != end;
       entry.increment(error)) {
    if (IsSavedName(entry->path().filename().native())) newest_first.insert(entry->path());
  }
  newest_first.erase(just_saved);
  std::size_t files = 1;
  std::uintmax_t bytes = fs::file_size(just_saved, error);
  for (const fs::path& path : newest_first) {
    const std::uintmax_t size = fs::file_size(path, error);
    if (error) continue;  // another process has removed it
    bytes += size;
    if (++files > triggers.max_files || bytes > triggers.max_bytes) fs::remove(path, error);
  }
}

}  // namespace

std::string SaveTriggered(const Snapshot& snapshot, std::string_view kind,
                          const FlightTriggers& triggers) {
  // Ranks in containers may all be pid 1, and a straggler makes all of them save at the same
  // moment.
  const std::string process = snapshot.metadata.process_id + "-" + std::to_string(snapshot.pid);
  const fs::path path = fs::path(triggers.directory) /
                        (std::string(kPrefix) + TimeName(snapshot.last_anchor.unix_ns) + "-" +
                         process + "-" + std::string(kind) + std::string(kEnding));
  base::CreateDirectories(triggers.directory);  // somebody may have tidied up
  base::AtomicFile file(path, base::AtomicFile::Access::kOwnerOnly);
  WriteRecording(snapshot, triggers.max_bytes, file);
  file.Commit();
  RemoveOldest(triggers, path);
  return path;
}

}  // namespace stepscope::internal::profiler
