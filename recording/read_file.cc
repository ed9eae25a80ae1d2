#include "recording/read_file.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstring>
#include <memory>
#include <vector>

#include "base/descriptor.h"
#include "base/errors.h"
#include "recording/decoder.h"
#include "recording/view.h"
#include "trace/conventions.h"

namespace stepscope::internal::recording {
namespace {

Trace Read(std::span<const std::byte> bytes, bool is_running) {
  const RecordingView view(bytes);
  Snapshot snapshot = view.Copy();
  const bool closed = snapshot.closed;
  const Word pid = snapshot.pid;
  const SourceStatuses sources = snapshot.metadata.sources;
  Trace trace = Decode(std::move(snapshot));
  trace.metadata.emplace_back(trace::kEndingKey,
                              closed ? "closed" : (is_running ? "running" : "died"));
  trace.processes[0].ending = closed
                                  ? Trace::Ending::kClosed
                                  : (is_running ? Trace::Ending::kRunning : Trace::Ending::kDied);
  if (!closed && !is_running) {
    trace.notes.push_back("process " + std::to_string(pid) +
                          " did not close this recording: it was killed, crashed or left by _exit, "
                          "or the file is a copy");
    for (const auto& [id, status] : sources) {
      if (!status.note_if_unclosed.empty()) trace.notes.push_back(status.note_if_unclosed);
    }
  }
  if (view.is_cut_short())
    trace.notes.emplace_back("the file is cut short, and the events in the rest are missing");
  return trace;
}

// Calls use(descriptor, bytes) if the file is a recording. It is mapped, because only then can a
// chunk be checked again after it has been copied.
template <typename Use>
void WithMapped(const std::string& path, int access, const Use& use) {
  struct stat status{};
  // Opening a pipe would already take its writer's attention.
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  const base::Descriptor file(open(path.c_str(), access | O_CLOEXEC));
  auto head = decltype(kMagic){};
  if (!file || read(file.get(), head.data(), head.size()) < 0 || head != kMagic ||
      fstat(file.get(), &status) != 0)
    return;
  const auto size = static_cast<std::size_t>(status.st_size);
  void* const memory = mmap(nullptr, size, PROT_READ, MAP_SHARED, file.get(), 0);
  if (memory == MAP_FAILED) {
    const int error_number = errno;
    throw base::SystemError("it cannot be mapped", error_number);
  }
  const std::shared_ptr<void> mapping(memory, [size](void* address) { munmap(address, size); });
  use(file.get(), std::span(static_cast<const std::byte*>(memory), size));
}

}  // namespace

bool IsBeingRecorded(int descriptor) noexcept {
  if (flock(descriptor, LOCK_SH | LOCK_NB) != 0) return errno == EWOULDBLOCK;
  flock(descriptor, LOCK_UN);
  return false;
}

bool LooksLikeRecording(std::string_view head) {
  return head.starts_with({kMagic.data(), kMagic.size()});
}

Trace ParseRecording(std::string_view bytes) {
  struct alignas(BlockHeader) Line {
    std::array<std::byte, sizeof(BlockHeader)> bytes;
  };
  std::vector<Line> aligned((bytes.size() / sizeof(Line)) + 1);
  std::memcpy(aligned.data(), bytes.data(), bytes.size());
  return Read(std::as_bytes(std::span(aligned)).first(bytes.size()), false);
}

std::optional<Trace> ReadRecordingFile(const std::string& path) {
  std::optional<Trace> trace;
  WithMapped(path, O_RDONLY, [&](int file, std::span<const std::byte> bytes) {
    trace = Read(bytes, IsBeingRecorded(file));
  });
  return trace;
}

std::optional<Summary> PeekRecording(const std::string& path) {
  std::optional<Summary> summary;
  WithMapped(path, O_RDONLY, [&](int /*file*/, std::span<const std::byte> bytes) {
    Snapshot snapshot;
    RecordingView(bytes).ReadHeader(snapshot);
    const Metadata& metadata = snapshot.metadata;
    summary = {.identity = metadata.identity,
               .id = metadata.process_id,
               .host = snapshot.host,
               .pid = static_cast<std::int64_t>(snapshot.pid),
               .parent_pid = metadata.parent_pid,
               .from_unix_ns = metadata.start_unix_ns != 0 ? metadata.start_unix_ns
                                                           : snapshot.first_anchor.unix_ns,
               .to_unix_ns = snapshot.last_anchor.unix_ns,
               .is_triggered = !metadata.trigger.empty()};
  });
  return summary;
}

void ShrinkEndedRecording(const std::string& path) {
  WithMapped(path, O_RDWR, [](int file, std::span<const std::byte> bytes) {
    if (IsBeingRecorded(file)) return;
    const std::size_t used = RecordingView(bytes).used_bytes();
    if (used < bytes.size()) [[maybe_unused]]
      const int status = ftruncate(file, static_cast<off_t>(used));
  });
}

}  // namespace stepscope::internal::recording
