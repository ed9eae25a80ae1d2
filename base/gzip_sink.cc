#include "base/gzip_sink.h"

#include <new>

#define ZLIB_CONST
#include <zlib.h>

namespace stepscope::internal::base {
namespace {

constexpr std::size_t kPieceBytes = std::size_t{256} << 10U;
constexpr int kGzipWindowBits = MAX_WBITS + 16;
constexpr int kMemoryLevel = 8;

}  // namespace

GzipSink::GzipSink(Sink& target)
    : target_(&target), stream_(std::make_unique<z_stream>()), output_(kPieceBytes, '\0') {
  // Traces are repetitive enough that slower levels gain little.
  if (deflateInit2(stream_.get(), Z_BEST_SPEED, Z_DEFLATED, kGzipWindowBits, kMemoryLevel,
                   Z_DEFAULT_STRATEGY) != Z_OK) {
    throw std::bad_alloc();
  }
}

GzipSink::~GzipSink() { deflateEnd(stream_.get()); }

void GzipSink::Write(std::string_view bytes) {
  for (std::size_t offset = 0; offset < bytes.size(); offset += kPieceBytes) {
    Deflate(bytes.substr(offset, kPieceBytes), Z_NO_FLUSH);
  }
}

void GzipSink::Finish() { Deflate({}, Z_FINISH); }

void GzipSink::Deflate(std::string_view bytes, int flush) {
  stream_->next_in = reinterpret_cast<const Bytef*>(bytes.data());
  stream_->avail_in = static_cast<uInt>(bytes.size());
  do {
    stream_->next_out = reinterpret_cast<Bytef*>(output_.data());
    stream_->avail_out = static_cast<uInt>(output_.size());
    deflate(stream_.get(), flush);  // cannot fail on a valid stream with room for output
    target_->Write({output_.data(), output_.size() - stream_->avail_out});
  } while (stream_->avail_out == 0);
}

}  // namespace stepscope::internal::base
