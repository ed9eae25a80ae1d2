#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "base/invalid_argument.h"
#include "base/mutex.h"
#include "runtime/execution/devices.h"
#include "stepscope/tensor.h"

namespace stepscope::internal::runtime {

/// A tensor that ops change. Reference variables are these too: their edges carry a handle.
///
/// A read shares the elements, and a write copies them first if they are shared, so what has been
/// read never changes.
class Variable {
 public:
  Variable(VariableInfo info, Device device) : info_(std::move(info)), device_(std::move(device)) {}

  [[nodiscard]] const VariableInfo& info() const { return info_; }
  [[nodiscard]] const Device& device() const { return device_; }

  /// Throws Error if it has no value yet.
  Tensor Read() {
    const base::MutexLock lock(mutex());
    return value();
  }

  [[nodiscard]] base::Mutex& mutex() const { return mutex_; }

  [[nodiscard]] bool initialized() const STEPSCOPE_REQUIRES(mutex()) { return value_.has_value(); }
  void Set(Tensor value) STEPSCOPE_REQUIRES(mutex()) { value_ = std::move(value); }
  Tensor& value() STEPSCOPE_REQUIRES(mutex()) {
    if (!value_) {
      throw Error(
          ErrorCode::kFailedPrecondition,
          fmt::format("variable '{}' has no value yet; run its initializer first", info_.name));
    }
    return *value_;
  }

 private:
  const VariableInfo info_;
  const Device device_;
  mutable base::Mutex mutex_;
  std::optional<Tensor> value_ STEPSCOPE_GUARDED_BY(mutex());
};

/// Throws Error unless the tensor is a handle.
inline Variable& VariableOf(const Tensor& handle) {
  const Block* const block = TensorAccess::BlockOf(handle);
  if (block == nullptr || block->variable == nullptr) {
    throw base::InvalidArgument("a tensor of {} is not a variable's handle",
                                ToString(handle.dtype()));
  }
  return *block->variable;
}

/// The variables of one session or context that have names. Thread-safe.
class VariableStore {
 public:
  /// `fresh` joins the store unless one of its name is there. Returns the one that is.
  std::shared_ptr<Variable> Share(const std::string& container, std::shared_ptr<Variable> fresh) {
    const base::MutexLock lock(mutex_);
    return variables_.try_emplace({container, fresh->info().name}, fresh).first->second;
  }

 private:
  base::Mutex mutex_;
  std::map<std::pair<std::string, std::string>, std::shared_ptr<Variable>> variables_
      STEPSCOPE_GUARDED_BY(mutex_);
};

}  // namespace stepscope::internal::runtime
