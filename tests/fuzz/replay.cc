// Usage: fuzz_replay DIRECTORY...
//
// Gives each file in a directory to the target that the directory is named for. It needs no
// libFuzzer, so the inputs that once found a fault are tried in every build.
#include <cstdio>
#include <filesystem>
#include <span>

#include "base/file.h"
#include "tests/fuzz/target.h"

// NOLINTNEXTLINE(bugprone-exception-escape): that is how it reports one
int main(int argc, char** argv) {
  using namespace stepscope;
  fuzz::BeThorough();
  for (const std::filesystem::path directory : std::span(argv + 1, argv + argc)) {
    const fuzz::Target& target = fuzz::Target::Named(directory.filename().native());
    fuzz::Require(!std::filesystem::is_empty(directory), "the directory has inputs");
    for (const auto& file : std::filesystem::directory_iterator(directory)) {
      std::fprintf(stderr, "%s\n", file.path().c_str());
      const std::string input = internal::base::ReadFile(file.path(), 1U << 20U);
      fuzz::Attempt([&] { target.run(input); });
    }
  }
}
