#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/gzip_sink.h"
#include "base/sink.h"
#include "exporters/wire_writer.h"
#include "stepscope/api.h"
#include "stepscope/string_table.h"

namespace stepscope::internal::exporters {

/// pprof spells out each stack in full, so a deeper one loses its middle to keep the file linear.
inline constexpr std::size_t kMaxPprofDepth = 256;

/// Streams pprof's Profile message, gzipped. Text may hold any bytes. Call Finish() last.
class STEPSCOPE_API PprofWriter {
 public:
  struct Frame {
    std::string_view function;
    std::string_view file{};
    std::int32_t line = 0;  ///< 0 if it is not known.
  };

  /// A frame together with its callers.
  using StackId = std::size_t;
  static constexpr StackId kEmptyStack = 0;

  /// `folded_name` names the frame that stands for the lost middle of a stack that is too deep.
  PprofWriter(base::Sink& sink, std::string_view folded_name);

  /// Each sample has one value of each type. pprof shows the last type by default.
  void AddSampleType(std::string_view type, std::string_view unit);

  /// The stack in which `callers` has called `frame`. It takes the same time at any depth.
  StackId Push(StackId callers, const Frame& frame);

  void AddSample(StackId stack, std::span<const std::int64_t> values);
  void AddComment(std::string_view comment);
  void SetTime(std::int64_t start_unix_ns, std::int64_t duration_ns);
  void Finish();

 private:
  struct Stack {
    std::uint32_t location = 0;
    bool is_folded = false;
    std::size_t depth = 0;
    StackId kept_callers = kEmptyStack;  // if it is folded, those outside the lost middle
  };

  StringId Intern(std::string_view text);

  // These return an id, and write the message that defines it the first time.
  std::uint32_t FunctionOf(const Frame& frame);
  std::uint32_t LocationOf(const Frame& frame);

  base::GzipSink gzip_;
  WireWriter out_{gzip_};
  std::string folded_name_;
  std::uint32_t folded_location_ = 0;  // 0 until a sample needs it
  StringTable strings_;
  StringTable functions_;  // by name and file
  StringTable locations_;  // by function and line
  std::vector<Stack> stacks_{Stack{}};
};

}  // namespace stepscope::internal::exporters
