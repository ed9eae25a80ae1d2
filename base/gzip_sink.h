#pragma once

#include <memory>
#include <string>
#include <string_view>

#include "base/sink.h"
#include "stepscope/api.h"

struct z_stream_s;  // NOLINT(readability-identifier-naming): zlib's

namespace stepscope::internal::base {

/// Compresses into another sink, which it borrows. Call Finish() after the last write.
class STEPSCOPE_API GzipSink final : public Sink {
 public:
  explicit GzipSink(Sink& target);
  ~GzipSink() override;

  void Write(std::string_view bytes) override;
  void Finish();

 private:
  void Deflate(std::string_view bytes, int flush);

  Sink* target_;
  std::unique_ptr<z_stream_s> stream_;
  std::string output_;
};

}  // namespace stepscope::internal::base
