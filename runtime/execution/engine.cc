#include "runtime/execution/engine.h"

#include <cstdio>
#include <utility>

#include "base/invalid_argument.h"
#include "base/mutex.h"
#include "base/text.h"
#include "runtime/execution/metrics.h"
#include "runtime/execution/run_stats.h"

namespace stepscope::internal::runtime {
namespace {

int HelpersFor(int threads, std::string_view option) {
  constexpr int kMaxThreads = 1024;
  if (threads < 0 || threads > kMaxThreads) {
    throw base::InvalidArgument("{} must be from 0 to {}, not {}", option, kMaxThreads, threads);
  }
  return (threads == 0 ? UsableCores() : threads) - 1;
}

}  // namespace

Engine::Engine(const ContextOptions& options)
    : passes(options.passes),
      soft_placement(options.soft_placement),
      log_placement(options.log_placement),
      devices_(options.virtual_devices),
      log_(options.log),
      inter_op_pool_("inter-op", HelpersFor(options.inter_op_threads, "inter_op_threads")),
      intra_op_pool_("intra-op", HelpersFor(options.intra_op_threads, "intra_op_threads")) {
  RuntimeMetrics::Get().contexts.Cell().IncreaseBy(1);
}

void Engine::Log(const std::string& line) const {
  if (log_) return log_(line);
  std::fprintf(stderr, "stepscope: %s\n", base::ToTerminalText(line).c_str());
}

void Engine::AddFunction(Function function) {
  const base::MutexLock lock(mutex_);
  graph::CheckCanAdd(functions_, function);
  const std::string name = function.signature.name;
  functions_.try_emplace(name, std::make_shared<const Function>(std::move(function)));
}

void Engine::RemoveFunction(std::string_view name) {
  const base::MutexLock lock(mutex_);
  if (functions_.erase(std::string(name)) == 0) {
    throw Error(ErrorCode::kNotFound, fmt::format("there is no function '{}'", name));
  }
}

std::shared_ptr<const Function> Engine::FindFunction(std::string_view name) const {
  const base::MutexLock lock(mutex_);
  const auto found = functions_.find(name);
  return found == functions_.end() ? nullptr : found->second;
}

void Engine::SetSeed(std::optional<std::int64_t> seed) {
  const base::MutexLock lock(mutex_);
  seed_ = seed;
}

std::optional<std::int64_t> Engine::seed() const {
  const base::MutexLock lock(mutex_);
  return seed_;
}

std::shared_ptr<RunStats> Engine::stats() const {
  if (!has_stats_.load(std::memory_order_relaxed)) return nullptr;
  const base::MutexLock lock(mutex_);
  return stats_;
}

void Engine::CollectStats(bool collect) {
  const base::MutexLock lock(mutex_);
  if (has_stats_.exchange(collect) != collect)
    stats_ = collect ? std::make_shared<RunStats>() : nullptr;
}

std::shared_ptr<const Function> Environment::FindFunction(std::string_view name) const {
  const auto found = functions.find(name);
  return found == functions.end() ? engine->FindFunction(name) : found->second;
}

std::shared_ptr<const OpDef> Environment::FindSignature(std::string_view name) const {
  if (const OpDef* const op = FindOp(name)) return {std::shared_ptr<void>(), op};
  const std::shared_ptr<const Function> function = FindFunction(name);
  if (function == nullptr) return nullptr;
  return {function, &function->signature};
}

graph::SignatureFinder Environment::Finder() const {
  using Found = std::map<const OpDef*, std::shared_ptr<const OpDef>>;
  return [this, found = std::make_shared<Found>()](std::string_view name) {
    const std::shared_ptr<const OpDef> signature = FindSignature(name);
    return found->try_emplace(signature.get(), signature).first->first;
  };
}

}  // namespace stepscope::internal::runtime
