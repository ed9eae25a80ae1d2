#include "tests/fuzz/target.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <fstream>

#include <nlohmann/json.hpp>
#include <protozero/pbf_reader.hpp>

#include "base/text.h"
#include "stepscope/error.h"
#include "tests/support/scratch_directory.h"

namespace stepscope::fuzz {
namespace {

// A trace's format is recognised by content, so those targets differ mostly in their seeds.
constexpr auto kTargets = std::to_array<Target>({
    {"chrome_json", Layout::kText, ReadJsonInPieces},
    {"xspace", Layout::kProtobuf, ReadTrace},
    {"tf_trace", Layout::kProtobuf, ReadTrace},
    {"run_metadata", Layout::kProtobuf, ReadTrace},
    {"recording", Layout::kWords, ReadTrace},
    {"rpc", Layout::kProtobuf, AnswerRequests},
    {"npy", Layout::kText, ReadNpy},
    {"checkpoint", Layout::kProtobuf, ReadCheckpoint},
    {"graph", Layout::kProtobuf, RunGraph},
    {"kernels", Layout::kProtobuf, RunGraph},
    {"saved_model", Layout::kProtobuf, LoadSavedModel},
    {"model", Layout::kProtobuf, AnalyzeModel},
    {"settings", Layout::kText, ParseSettings},
});

bool thorough = false;

}  // namespace

const Target& Target::Named(std::string_view name) {
  const auto* const found = std::ranges::find(kTargets, name, &Target::name);
  Require(found != kTargets.end(), "there is a target called '" + std::string(name) + "'");
  return *found;
}

void Require(bool holds, std::string_view what) {
  if (holds) return;
  std::fprintf(stderr, "It is not so that %s\n", std::string(what).c_str());
  std::abort();
}

void RequireJson(const std::string& text) {
  Require(nlohmann::json::accept(text), "the output is JSON");
}

void RequireFitForTerminal(const std::string& text) {
  std::string one_line = text;
  std::ranges::replace(one_line, '\n', ' ');
  Require(internal::base::ToTerminalText(one_line) == one_line,
          "nothing in the text acts on a terminal");
}

bool Attempt(const std::function<void()>& body) try {
  body();
  return true;
} catch (const Error& error) {
  Require(*error.what() != '\0', "an error has a message");
  return false;
}

void AttemptOneOf(std::string_view input, std::initializer_list<std::function<void()>> uses) {
  if (thorough) {
    for (const auto& use : uses) Attempt(use);
  } else {
    Attempt(uses.begin()[std::hash<std::string_view>()(input) % uses.size()]);
  }
}

void BeThorough() { thorough = true; }

void ForEachPart(std::string_view input,
                 const std::function<void(std::uint32_t number, std::string_view part)>& visit) {
  for (protozero::pbf_reader parts(input.data(), input.size());;) {
    std::uint32_t number = 0;
    protozero::data_view part;
    try {
      if (!parts.next() || parts.wire_type() != protozero::pbf_wire_type::length_delimited) return;
      number = parts.tag();
      part = parts.get_view();
    } catch (const protozero::exception&) {
      return;
    }
    // A copy, so that AddressSanitizer sees a read past its end.
    const std::vector<char> copy(part.data(), part.data() + part.size());
    visit(number, {copy.data(), copy.size()});
  }
}

std::string ScratchFile(const std::string& name, std::string_view bytes) {
  static const test::ScratchDirectory directory;
  std::string path = directory / name;
  Require(static_cast<bool>(std::ofstream(path) << bytes << std::flush), "the disk has room");
  return path;
}

}  // namespace stepscope::fuzz
