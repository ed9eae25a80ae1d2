// Tells formats apart by their first bytes, and hands each to its reader.
#include "stepscope/import.h"

#include <algorithm>
#include <array>
#include <utility>

#include "base/encoding.h"
#include "base/text.h"
#include "importers/formats.h"
#include "proto/trace_fields.h"
#include "proto/xspace_fields.h"
#include "recording/read_file.h"

namespace stepscope {
namespace {

using internal::base::kUtf8Mark;
using internal::base::WireField;
using internal::importers::Input;
using internal::importers::Unreadable;

constexpr std::size_t kSniffBytes = 4096;
constexpr std::string_view kSpace = " \t\r\n";

Error NotATrace(const std::string& what_it_is) {
  return Unreadable(what_it_is, 0, ErrorCode::kInvalidArgument);
}

bool IsControl(char c) {
  return static_cast<unsigned char>(c) < ' ' && kSpace.find(c) == std::string_view::npos;
}

// A protobuf file starts with a newline and a length, which can be a bracket; control bytes follow
// soon.
bool LooksLikeJson(std::string_view head) {
  if (head.starts_with(kUtf8Mark)) return true;
  const std::size_t first = head.find_first_not_of(kSpace);
  if (first == std::string_view::npos) return true;
  constexpr std::size_t kLookAhead = 16;
  return (head[first] == '{' || head[first] == '[') &&
         (head[0] != '\n' || std::ranges::none_of(head.substr(first, kLookAhead), IsControl));
}

// This only words the error for a file that no reader could take. It never picks an encoding.
void RefuseUnmarkedWideText(std::string_view head) {
  constexpr std::size_t kLookAhead = 32;
  head = head.substr(0, kLookAhead);
  if (head.substr(0, 2).find('\0') == std::string_view::npos) return;
  std::string text(head);
  const std::size_t zeros = std::erase(text, '\0');
  const std::size_t first = text.find_first_not_of(kSpace);
  if (zeros < head.size() / 3 || text.size() < 2 || first == std::string::npos) return;
  if (text[first] == '{' || text[first] == '[')
    throw NotATrace("it looks like UTF-16 or UTF-32 with no byte order mark; save it as UTF-8");
}

void RefuseOtherArchives(std::string_view head) {
  constexpr std::array<std::pair<std::string_view, std::string_view>, 4> kArchives = {
      {{"PK\3\4", "zip"}, {"\x28\xB5\x2F\xFD", "zstd"}, {"\xFD\x37zXZ", "xz"}, {"BZh", "bzip2"}}};
  for (const auto& [magic, name] : kArchives) {
    if (head.starts_with(magic))
      throw NotATrace("it is packed with " + std::string(name) + "; unpack it first");
  }
}

struct ProtobufFormat {
  std::string_view name;
  internal::importers::FileClock (*read)(const WireField&, internal::importers::Assembler&);
};

constexpr ProtobufFormat kXSpace{"xspace", internal::importers::ReadXSpace};
constexpr ProtobufFormat kTraceProto{"tf_trace", internal::importers::ReadTraceProto};

// The fields of a message, as far as they make sense.
std::vector<WireField> LeadingFields(const WireField& message) {
  std::vector<WireField> fields;
  try {
    message.ForEach([&](const WireField& field) { fields.push_back(field); });
  } catch (const Error&) {
    return fields;
  }
  return fields;
}

// The formats all start with a message in field 1, and differ in the first string or message in
// that.
ProtobufFormat IdentifyProtobuf(std::string_view head) {
  bool was_cut = false;
  const std::vector<WireField> outer = LeadingFields(WireField::Root(head, was_cut));
  const auto is_text = [](const WireField& field) {
    return !field.Bytes().empty() && static_cast<unsigned char>(field.Bytes()[0]) >= ' ';
  };
  for (const WireField& item : outer) {
    if (!item.has_bytes()) break;
    if (item.number() == internal::proto::tf_trace::Root::kEvents)
      return is_text(item) ? kXSpace : kTraceProto;
    if (item.number() != 1) break;
    const std::vector<WireField> inner = LeadingFields(item);
    const auto first = std::ranges::find_if(inner, &WireField::has_bytes);
    if (first == inner.end()) continue;
    if (first->number() == internal::proto::xspace::Plane::kName)
      return is_text(*first) ? kXSpace : kTraceProto;
    if (first->number() == internal::proto::xspace::Plane::kLines) return kXSpace;
    if (first->number() != 1)
      throw NotATrace("it may be a Perfetto trace, which can be written but not read");
    if (first->Bytes().starts_with('/')) return {"step_stats", internal::importers::ReadStepStats};
    if (first->Bytes().starts_with('\n'))
      return {"run_metadata", internal::importers::ReadRunMetadata};
    if (is_text(*first)) throw NotATrace("it looks like a model's graph, not a trace of a run");
  }
  constexpr std::size_t kShown = 16;
  throw NotATrace(
      "it is not Chrome JSON, an XSpace, a stepscope recording, or TensorFlow's Trace, RunMetadata "
      "or StepStats; it "
      "starts with '" +
      internal::base::ToTerminalText(head.substr(0, kShown)) + "'");
}

ImportedTrace ReadProtobuf(Input& input, const ProtobufFormat& format, const ReadOptions& options) {
  constexpr std::size_t kMaxBytes = std::size_t{2} << 30U;
  if (input.known_size() > kMaxBytes || input.Peek(kMaxBytes + 1).size() > kMaxBytes)
    throw Unreadable("no protobuf file can be over 2 GiB", kMaxBytes,
                     ErrorCode::kResourceExhausted);
  std::string_view file = input.Peek(kMaxBytes);
  internal::importers::Assembler assembler(options);
  // A crash can leave a file that ends in zeros. No message ends in so many.
  constexpr std::size_t kTooManyZeros = 16;
  const std::size_t before_zeros = file.find_last_not_of('\0') + 1;
  const bool padded = file.size() - before_zeros >= kTooManyZeros;
  if (padded) file = file.substr(0, before_zeros);
  bool was_cut = padded || input.cut_short();
  const internal::importers::FileClock clock =
      format.read(WireField::Root(file, was_cut), assembler);
  if (was_cut) assembler.NoteCutShort();
  ImportedTrace imported =
      std::move(assembler).Finish(std::string(format.name), clock.origin_ns, clock.states_start);
  if (was_cut && imported.trace.tracks.empty())
    throw Unreadable("it ends before its first event", file.size());
  return imported;
}

ImportedTrace FromRecording(Trace trace) {
  return {.trace = std::move(trace), .format = "stepscope"};
}

ImportedTrace ReadUnpacked(Input input, const ReadOptions& options) {
  if (internal::recording::LooksLikeRecording(input.Peek(kSniffBytes))) {
    constexpr std::size_t kLargestRing = std::size_t{256} << 30U;
    return FromRecording(internal::recording::ParseRecording(input.Peek(kLargestRing)));
  }
  input = internal::importers::AsUtf8(std::move(input));
  const std::string_view head = input.Peek(kSniffBytes).substr(0, kSniffBytes);
  if (head.empty()) throw NotATrace("it is empty");
  RefuseUnmarkedWideText(head);
  if (LooksLikeJson(head)) {
    if (head.starts_with(kUtf8Mark)) input.Consume(kUtf8Mark.size());
    return internal::importers::ReadChromeJson(input, options);
  }
  RefuseOtherArchives(head);
  // Where a length should be, near the start, is no place for U+FFFD.
  if (head.starts_with('\n') && head.substr(0, 8).find("\xEF\xBF\xBD") != std::string_view::npos) {
    throw Unreadable(
        "it is a protobuf file that was damaged by being saved as text: its bytes were replaced by "
        "U+FFFD",
        head.find("\xEF\xBF\xBD"));
  }
  return ReadProtobuf(input, IdentifyProtobuf(head), options);
}

ImportedTrace Read(Input input, const ReadOptions& options) {
  constexpr int kMaxLayers = 2;  // a download may be packed once more
  for (int layer = 0; layer < kMaxLayers && input.Peek(2).starts_with("\x1F\x8B"); ++layer) {
    input = internal::importers::Gunzip(std::move(input), options);
  }
  return ReadUnpacked(std::move(input), options);
}

}  // namespace

ImportedTrace ParseTrace(std::string_view bytes, const ReadOptions& options) {
  return Read(internal::importers::OpenBytes(bytes), options);
}

ImportedTrace internal::importers::ReadTraceFile(const std::string& path,
                                                 const ReadOptions& options) {
  std::optional<Trace> recording =
      path == "-" ? std::nullopt : internal::recording::ReadRecordingFile(path);
  return recording ? FromRecording(std::move(*recording))
                   : Read(internal::importers::OpenFile(path, options), options);
}

}  // namespace stepscope
