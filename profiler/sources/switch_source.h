#pragma once

#include <atomic>

#include "profiler/control/source.h"

namespace stepscope::internal::profiler {

/// A source whose events are made on the program's own threads, and which only has to be switched
/// on. It counts itself in `users` while it runs, and holds nothing back.
class SwitchSource final : public Source {
 public:
  SwitchSource(SourceId id, std::atomic<int>& users) noexcept : Source(id), users_(&users) {}

  void Start() override { ++*users_; }
  void Flush(SourceStatus& /*status*/) override {}
  void Stop() noexcept override { --*users_; }

 private:
  std::atomic<int>* users_;
};

}  // namespace stepscope::internal::profiler
