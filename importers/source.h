// Where bytes come from. Sources stack, so that a reader sees plain UTF-8 however it was stored.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "stepscope/import.h"

namespace stepscope::internal::importers {

class Source {
 public:
  Source() = default;
  Source(const Source&) = delete;
  Source& operator=(const Source&) = delete;
  virtual ~Source() = default;

  /// Fills some of `buffer`, and returns how much; 0 only at the end. Throws Error.
  virtual std::size_t Read(std::span<char> buffer) = 0;

  /// Whether the end came before the container said it would.
  [[nodiscard]] virtual bool cut_short() const { return false; }

  /// How many bytes it gives in all, or 0 if that is not known before they are read.
  [[nodiscard]] virtual std::uint64_t known_size() const { return 0; }
};

/// A window that slides over a source.
class Input {
 public:
  explicit Input(std::unique_ptr<Source> source) : source_(std::move(source)) {}

  /// What has been read and not consumed: at least `bytes`, unless the source ends first. It is
  /// valid until the next call.
  std::string_view Peek(std::size_t bytes);
  void Consume(std::size_t bytes);

  /// Of the first byte that has not been consumed.
  [[nodiscard]] std::uint64_t offset() const { return offset_; }
  [[nodiscard]] bool cut_short() const { return source_->cut_short(); }
  [[nodiscard]] std::uint64_t known_size() const { return source_->known_size(); }

 private:
  std::unique_ptr<Source> source_;
  std::vector<char> buffer_;
  std::size_t begin_ = 0;
  std::size_t end_ = 0;
  std::uint64_t offset_ = 0;
  bool ended_ = false;
};

/// These borrow what they are given by reference or by view.
Input OpenBytes(std::string_view bytes);
Input OpenFile(const std::string& path, const ReadOptions& options);  // "-" is standard input
Input Gunzip(Input packed, const ReadOptions& options);

/// Converts what a byte order mark says is UTF-16 or UTF-32, mark included. All else is unchanged.
Input AsUtf8(Input input);

/// The Error for input that makes no sense at `offset`.
inline Error Unreadable(const std::string& cause, std::uint64_t offset,
                        ErrorCode code = ErrorCode::kDataLoss) {
  return {code, cause + ", at byte offset " + std::to_string(offset)};
}

}  // namespace stepscope::internal::importers
