#pragma once

#include <cstddef>
#include <cstdint>
#include <random>
#include <string>

#include "tests/fuzz/target.h"

namespace stepscope::fuzz {

/// Changes one thing in an input and keeps the rest well-formed, which changing bytes blindly
/// seldom does to nested lengths or aligned words. It knows no schema.
class Mutator {
 public:
  /// As libFuzzer's own: it returns the new size.
  using ChangeBytes = std::size_t (*)(std::uint8_t* data, std::size_t size, std::size_t max_size);

  Mutator(unsigned seed, ChangeBytes change_bytes) : random_(seed), change_bytes_(change_bytes) {}

  void Change(std::string& input, Layout layout);

 private:
  struct Field;

  std::size_t Below(std::size_t limit) { return random_() % limit; }
  std::uint64_t Near(std::uint64_t number);
  void ChangeBlindly(std::string& bytes);
  void ChangeText(std::string& text);
  void ChangeWord(std::string& words);
  void ChangeMessage(std::string& message);
  void ChangeField(Field& field, const Field& other);

  std::minstd_rand random_;
  ChangeBytes change_bytes_;
};

}  // namespace stepscope::fuzz
