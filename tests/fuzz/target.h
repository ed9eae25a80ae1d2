// What the fuzzer feeds its inputs to. A target may throw Error; anything else is a fault.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>

namespace stepscope::fuzz {

/// How an input is laid out, which decides how it is best changed.
enum class Layout : std::uint8_t { kText, kProtobuf, kWords };

struct Target {
  std::string_view name;
  Layout layout;
  void (*run)(std::string_view input);

  /// Ends the process if there is none of this name.
  static const Target& Named(std::string_view name);
};

// In trace_targets.cc.
void ReadTrace(std::string_view input);
void ReadJsonInPieces(std::string_view input);
void AnswerRequests(std::string_view input);

// In graph_targets.cc.
void ReadNpy(std::string_view input);
void ReadCheckpoint(std::string_view input);
void RunGraph(std::string_view input);
void LoadSavedModel(std::string_view input);
void AnalyzeModel(std::string_view input);
void ParseSettings(std::string_view input);

/// Ends the process with `what` unless it `holds`.
void Require(bool holds, std::string_view what);
void RequireJson(const std::string& text);
void RequireFitForTerminal(const std::string& text);

/// Whether `body` ended without an Error.
bool Attempt(const std::function<void()>& body);

/// Attempts one of `uses`, picked by the input, so that a fuzzer tries more inputs in its time.
void AttemptOneOf(std::string_view input, std::initializer_list<std::function<void()>> uses);

/// Makes that attempt them all.
void BeThorough();

/// An input that stands for several files or calls is a protobuf message of those parts.
void ForEachPart(std::string_view input,
                 const std::function<void(std::uint32_t number, std::string_view part)>& visit);

/// Writes a file in a directory that lasts as long as the process, and returns its path.
std::string ScratchFile(const std::string& name, std::string_view bytes);

}  // namespace stepscope::fuzz
