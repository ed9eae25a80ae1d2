#include "importers/source.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <new>
#include <utility>

#include <fmt/core.h>

#include "base/encoding.h"
#include "base/errors.h"

#define ZLIB_CONST
#include <zlib.h>

namespace stepscope::internal::importers {
namespace {

constexpr std::size_t kReadBytes = std::size_t{256} << 10U;

class BytesSource final : public Source {
 public:
  explicit BytesSource(std::string_view bytes) : rest_(bytes) {}

  std::size_t Read(std::span<char> buffer) override {
    const std::size_t count = rest_.copy(buffer.data(), buffer.size());
    rest_.remove_prefix(count);
    return count;
  }

  [[nodiscard]] std::uint64_t known_size() const override { return size_; }

 private:
  std::string_view rest_;
  std::size_t size_ = rest_.size();
};

class FileSource final : public Source {
 public:
  FileSource(std::string path, const ReadOptions& options)
      : path_(std::move(path)),
        options_(&options),
        descriptor_(path_ == "-" ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                 : open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
    if (descriptor_ < 0) throw base::SystemError("it cannot be opened", errno);
    struct stat status{};
    if (fstat(descriptor_, &status) == 0 && S_ISREG(status.st_mode))
      total_ = static_cast<std::uint64_t>(status.st_size);
  }
  ~FileSource() override { close(descriptor_); }

  std::size_t Read(std::span<char> buffer) override {
    ssize_t count = 0;
    while ((count = read(descriptor_, buffer.data(), buffer.size())) < 0) {
      if (errno != EINTR) throw base::SystemError("reading it failed", errno);
    }
    done_ += static_cast<std::uint64_t>(count);
    if (options_->progress) options_->progress(path_, done_, total_);
    return static_cast<std::size_t>(count);
  }

  [[nodiscard]] std::uint64_t known_size() const override { return total_; }

 private:
  std::string path_;
  const ReadOptions* options_;
  int descriptor_;
  std::uint64_t done_ = 0;
  std::uint64_t total_ = 0;
};

class GzipSource final : public Source {
 public:
  GzipSource(Input packed, const ReadOptions& options)
      : packed_(std::move(packed)), limit_(options.max_unpacked_bytes) {
    if (inflateInit2(&stream_, MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  }
  ~GzipSource() override { inflateEnd(&stream_); }

  std::size_t Read(std::span<char> buffer) override {
    stream_.next_out = reinterpret_cast<Bytef*>(buffer.data());
    stream_.avail_out = static_cast<uInt>(buffer.size());
    while (stream_.avail_out == buffer.size() && !ended_) Inflate();
    const std::size_t count = buffer.size() - stream_.avail_out;
    unpacked_ += count;
    CheckSize();
    return count;
  }

  [[nodiscard]] bool cut_short() const override { return cut_short_ || packed_.cut_short(); }

 private:
  void Inflate() {
    const std::string_view bytes = packed_.Peek(1).substr(0, kReadBytes);
    stream_.next_in = reinterpret_cast<const Bytef*>(bytes.data());
    stream_.avail_in = static_cast<uInt>(bytes.size());
    const int status = inflate(&stream_, Z_NO_FLUSH);
    packed_.Consume(bytes.size() - stream_.avail_in);
    if (status == Z_BUF_ERROR) {
      ended_ = cut_short_ = true;
    } else if (status == Z_STREAM_END) {
      // Another member may follow, as after `cat a.gz b.gz`. Anything else is padding.
      const std::string_view next = packed_.Peek(1);
      ended_ = !next.starts_with('\x1F');
      inflateReset(&stream_);
    } else if (status != Z_OK) {
      throw Unreadable(fmt::format("its gzip data is damaged ({})",
                                   stream_.msg == nullptr ? "unknown" : stream_.msg),
                       packed_.offset());
    }
  }

  // Real traces pack to no less than a three-hundredth, and a run of one byte to a thousandth.
  void CheckSize() const {
    constexpr std::uint64_t kAlwaysAllowed = std::uint64_t{256} << 20U;
    constexpr std::uint64_t kMostByDefault = std::uint64_t{64} << 30U;
    constexpr std::uint64_t kMaxRatio = 500;
    const std::uint64_t limit =
        limit_.value_or(std::clamp(packed_.offset() * kMaxRatio, kAlwaysAllowed, kMostByDefault));
    if (unpacked_ <= limit) return;
    throw Unreadable(
        fmt::format("it unpacks to more than the limit of {} bytes (--max-unpacked raises it)",
                    limit),
        packed_.offset(), ErrorCode::kResourceExhausted);
  }

  Input packed_;
  std::optional<std::uint64_t> limit_;
  z_stream stream_{};
  std::uint64_t unpacked_ = 0;
  bool ended_ = false;
  bool cut_short_ = false;
};

class DecodingSource final : public Source {
 public:
  DecodingSource(Input encoded, base::Encoding encoding)
      : encoded_(std::move(encoded)), encoding_(encoding) {}

  std::size_t Read(std::span<char> buffer) override {
    const std::size_t wanted = buffer.size() / 2;  // two bytes become at most three
    const std::string_view piece = encoded_.Peek(wanted).substr(0, wanted);
    std::string_view rest = piece;
    const std::string text = base::TakeAsUtf8(rest, encoding_);
    encoded_.Consume(piece.size() - rest.size());
    return text.copy(buffer.data(), buffer.size());
  }

  [[nodiscard]] bool cut_short() const override { return encoded_.cut_short(); }

 private:
  Input encoded_;
  base::Encoding encoding_;
};

}  // namespace

std::string_view Input::Peek(std::size_t bytes) {
  // Growing by steps would copy a whole file, and hold it twice.
  if (offset_ == 0 && bytes >= known_size()) buffer_.reserve(known_size() + kReadBytes);
  while (end_ - begin_ < bytes && !ended_) {
    if (begin_ != 0) {
      std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
      end_ -= std::exchange(begin_, 0);
    }
    if (buffer_.size() < end_ + kReadBytes) buffer_.resize(end_ + kReadBytes);
    const std::size_t count = source_->Read({buffer_.data() + end_, kReadBytes});
    end_ += count;
    ended_ = count == 0;
  }
  return {buffer_.data() + begin_, end_ - begin_};
}

void Input::Consume(std::size_t bytes) {
  begin_ += bytes;
  offset_ += bytes;
}

Input OpenBytes(std::string_view bytes) { return Input(std::make_unique<BytesSource>(bytes)); }

Input OpenFile(const std::string& path, const ReadOptions& options) {
  return Input(std::make_unique<FileSource>(path, options));
}

Input Gunzip(Input packed, const ReadOptions& options) {
  return Input(std::make_unique<GzipSource>(std::move(packed), options));
}

Input AsUtf8(Input input) {
  const base::Encoding encoding = base::EncodingOf(input.Peek(sizeof(char32_t)));
  if (encoding.unit_bytes == 1) return input;
  return Input(std::make_unique<DecodingSource>(std::move(input), encoding));
}

}  // namespace stepscope::internal::importers
