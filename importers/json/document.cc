// Finds the events in a Chrome trace, and feeds them to the parser a piece at a time, so that
// memory does not grow with the file. A piece is cut where an event seems to end. Only if the
// parser refuses it, because the guess was wrong or the JSON is, does the slower repairer go
// through it.
#include <algorithm>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "importers/formats.h"
#include "importers/json/event_parser.h"
#include "importers/json/events.h"
#include "importers/json/header.h"
#include "importers/json/repair.h"

namespace stepscope::internal::importers {
namespace {

// Small enough that a piece and all that is parsed from it stay in the cache.
constexpr std::size_t kPieceBytes = std::size_t{64} << 10U;

// Just past the last `}` that another object follows, or 0.
std::size_t GuessEndOfEvents(std::string_view text) {
  for (std::size_t open = text.rfind('{'); open != std::string_view::npos && open > 0;
       open = text.rfind('{', open - 1)) {
    const std::size_t before = text.find_last_not_of(" \t\r\n,", open - 1);
    if (before != std::string_view::npos && text[before] == '}') return before + 1;
  }
  return 0;
}

class DocumentReader {
 public:
  DocumentReader(Input& input, const ReadOptions& options)
      : input_(&input), out_(options), parser_(options) {}

  ImportedTrace Read() && {
    const std::optional<char> first = SkipSpace();
    if (first != '[' && first != '{')
      Fail(first ? "it is text, but not a JSON list or object" : "it is empty");
    input_->Consume(1);
    if (first == '[') {
      ReadEvents(true);
    } else {
      ReadObject();
    }
    if (!cut_short_ && SkipSpace(true)) Fail("more follows the end of its JSON");
    if (events_.recognised() == 0 &&
        (cut_short_ ? !saw_events_list_ : out_.trace().loss.unreadable != 0)) {
      Fail(cut_short_ ? "it ends before its first event"
                      : "it is JSON, but none of its objects is a trace event");
    }
    if (cut_short_ || input_->cut_short()) out_.NoteCutShort();

    events_.Finish();
    header_.DescribeProcesses();
    ImportedTrace imported = std::move(out_).Finish(
        "chrome_json", header_.base_ns() + events_.origin_ns(), header_.is_ours());
    header_.DescribeDevices(imported.trace);
    return imported;
  }

 private:
  // Either the object around the events, or the first event of a file that has one on each line.
  void ReadObject() {
    std::vector<std::pair<std::string, std::string>> members;
    while (true) {
      const std::optional<char> next = SkipSpace(true);
      if (next == '}') break;
      if (next && next != '"') Fail("its JSON is broken: expected a key in double quotes or '}'");
      std::string key;
      if (!CopyValue(key) || !Expect(':')) return UseAsHeader(members);
      if (key == R"("traceEvents")") {
        if (Expect('[')) ReadEvents(true);
      } else if (std::string value; CopyValue(value)) {
        members.emplace_back(std::move(key), std::move(value));
      }
      if (cut_short_) return UseAsHeader(members);
    }
    input_->Consume(1);
    if (saw_events_list_) return UseAsHeader(members);
    if (std::ranges::none_of(members,
                             [](const auto& member) { return member.first == R"("ph")"; })) {
      throw Unreadable("it is JSON, but has no \"traceEvents\" and is no trace event itself", 0,
                       ErrorCode::kInvalidArgument);
    }
    std::string event;
    for (const auto& [key, value] : members)
      event.append(event.empty() ? "{" : ",").append(key).append(":").append(value);
    AddRepaired(event + "}");
    ReadEvents(false);
  }

  void UseAsHeader(const std::vector<std::pair<std::string, std::string>>& members) {
    for (const auto& [key, value] : members) header_.Add(key.substr(1, key.size() - 2), value);
  }

  void ReadEvents(bool in_brackets) {
    saw_events_list_ = true;
    while (!cut_short_) {
      const std::optional<char> next = SkipSpace(true);
      if (!next) {
        cut_short_ = in_brackets;
        return;
      }
      if (next == ']' && in_brackets) return input_->Consume(1);
      if (next != '{') Fail("its JSON is broken: expected an event, which is an object");
      const std::string_view window = input_->Peek(kPieceBytes).substr(0, kPieceBytes);
      if (const std::size_t end = GuessEndOfEvents(window);
          end != 0 && parser_.Parse(window.substr(0, end))) {
        AddParsed();
        input_->Consume(end);
      } else {
        RepairPiece();
      }
    }
  }

  void RepairPiece() {
    const std::uint64_t stop = input_->offset() + kPieceBytes;
    repaired_.clear();
    while (input_->offset() < stop && SkipSpace(true) == '{' && CopyValue(repaired_))
      repaired_ += ',';
    if (!repaired_.empty())
      AddRepaired(std::string_view(repaired_).substr(0, repaired_.size() - 1));
  }

  void AddRepaired(std::string_view events) {
    if (!parser_.ParseRepaired(events))
      Fail("an event that ends before here is too large to parse");
    AddParsed();
  }

  void AddParsed() {
    for (const JsonEvent& event : parser_.events()) events_.Add(event, parser_.ArgsOf(event));
  }

  // Appends the next value, repaired. Returns false, and appends nothing, if the file ends inside
  // it.
  bool CopyValue(std::string& out) {
    const std::size_t before = out.size();
    for (std::size_t wanted = 1;; out.resize(before)) {
      const std::string_view window = input_->Peek(wanted);
      const Repaired result = RepairJson(window, 0, out_.options(), out);
      if (result.status == Repaired::Status::kWhole) {
        input_->Consume(result.end);
        return true;
      }
      if (result.status == Repaired::Status::kOverLimit) {
        throw Unreadable(result.cause, input_->offset() + result.end,
                         ErrorCode::kResourceExhausted);
      }
      if (result.status == Repaired::Status::kBroken) {
        const std::uint64_t offset = input_->offset() + result.end;
        input_->Consume(result.end);
        if (SkipSpace()) throw Unreadable(result.cause, offset);
      } else if (window.size() >= wanted) {
        wanted = (2 * window.size()) + 1;
        continue;
      }
      out.resize(before);
      cut_short_ = true;
      return false;
    }
  }

  bool Expect(char punctuation) {
    const std::optional<char> next = SkipSpace();
    if (next && next != punctuation)
      Fail(fmt::format("its JSON is broken: expected '{}'", punctuation));
    if (next) input_->Consume(1);
    cut_short_ = !next;
    return !cut_short_;
  }

  // The next byte that means something, or nothing at the end. A crash can leave a file that ends
  // in zeros, so those are its end too.
  std::optional<char> SkipSpace(bool and_commas = false) {
    const auto skip_while = [&](const auto& skipped) {
      for (std::string_view window; !(window = input_->Peek(1)).empty();
           input_->Consume(window.size())) {
        if (const auto* const found = std::ranges::find_if_not(window, skipped);
            found != window.end()) {
          input_->Consume(static_cast<std::size_t>(found - window.begin()));
          return std::optional(*found);
        }
      }
      return std::optional<char>();
    };
    const std::optional<char> next =
        skip_while([&](char c) { return IsJsonSpace(c) || (and_commas && c == ','); });
    if (next != '\0') return next;
    const std::uint64_t zeros = input_->offset();
    if (skip_while([](char c) { return c == '\0' || IsJsonSpace(c); }))
      throw Unreadable("its JSON is broken by zero bytes", zeros);
    return std::nullopt;
  }

  [[noreturn]] void Fail(const std::string& cause) const {
    throw Unreadable(cause, input_->offset());
  }

  Input* input_;
  Assembler out_;
  EventParser parser_;
  ChromeEvents events_{out_};
  ChromeHeader header_{out_};
  std::string repaired_;
  bool saw_events_list_ = false;
  bool cut_short_ = false;
};

}  // namespace

ImportedTrace ReadChromeJson(Input& input, const ReadOptions& options) {
  return DocumentReader(input, options).Read();
}

}  // namespace stepscope::internal::importers
