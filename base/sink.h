#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "stepscope/api.h"

namespace stepscope::internal::base {

/// Somewhere to stream bytes to.
class STEPSCOPE_API Sink {
 public:
  Sink() = default;
  Sink(const Sink&) = delete;
  Sink& operator=(const Sink&) = delete;
  virtual ~Sink() = default;

  /// Takes all of `bytes`, or throws Error.
  virtual void Write(std::string_view bytes) = 0;
};

/// Appends to a string, which it borrows.
class StringSink final : public Sink {
 public:
  explicit StringSink(std::string& target) : target_(&target) {}

  void Write(std::string_view bytes) override { target_->append(bytes); }

 private:
  std::string* target_;
};

/// Gathers many small writes into few large ones. Call Flush() after the last.
class SinkBuffer {
 public:
  static constexpr std::size_t kCapacity = std::size_t{256} << 10U;

  explicit SinkBuffer(Sink& sink) : sink_(&sink) {}
  SinkBuffer(const SinkBuffer&) = delete;
  SinkBuffer& operator=(const SinkBuffer&) = delete;

  /// Where up to `bytes` (at most kCapacity) may be written. Pass their end to Commit().
  char* Reserve(std::size_t bytes) {
    if (room() < bytes) [[unlikely]] {
      Flush();
    }
    return cursor_;
  }
  void Commit(char* end) { cursor_ = end; }

  // Inlined, a literal is copied by a few moves.
  [[gnu::always_inline]] void Append(std::string_view bytes) {
    if (bytes.size() > kCapacity) [[unlikely]] {
      Flush();
      sink_->Write(bytes);
      return;
    }
    char* const out = Reserve(bytes.size());
    Commit(out + bytes.copy(out, bytes.size()));
  }

  void Flush() {
    sink_->Write({storage_.data(), cursor_});
    cursor_ = storage_.data();
  }

 private:
  [[nodiscard]] std::size_t room() const {
    return kCapacity - static_cast<std::size_t>(cursor_ - storage_.data());
  }

  Sink* sink_;
  std::vector<char> storage_ = std::vector<char>(kCapacity);
  char* cursor_ = storage_.data();
};

}  // namespace stepscope::internal::base
