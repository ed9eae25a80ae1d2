#include "profiler/control/launchers.h"

#include <array>
#include <charconv>
#include <string_view>

#include "base/text.h"
#include "recording/metadata.h"

namespace stepscope::internal::profiler {
namespace {

struct RankVariables {
  const char* rank;
  const char* world_size;
  const char* only_beside = nullptr;  // If not null, they count only where this is set too.
};

// Launchers nest, as when srun starts one torchrun on each node, so the innermost come first. A
// rank and its world size always come from the same launcher.
constexpr std::array kRankVariables = {
    RankVariables{"RANK", "WORLD_SIZE"},  // torchrun, and all that imitate it
    RankVariables{"JAX_PROCESS_ID", "JAX_NUM_PROCESSES"},
    RankVariables{"JAX_PROCESS_INDEX", "JAX_PROCESS_COUNT"},
    RankVariables{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
    RankVariables{"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
    RankVariables{"PMI_RANK", "PMI_SIZE"},  // MPICH and Intel MPI
    RankVariables{"SLURM_PROCID", "SLURM_NTASKS"},
    RankVariables{"PMIX_RANK", ""},
    // JAX itself reads these two, on Cloud TPU and on Kubernetes.
    RankVariables{"TPU_WORKER_ID", ""},
    RankVariables{"JOB_COMPLETION_INDEX", "JAX_NUM_PROCESSES", "JAX_COORDINATOR_ADDRESS"},
};

constexpr std::array kJobVariables = {"TORCHELASTIC_RUN_ID", "SLURM_JOB_ID", "PMIX_NAMESPACE",
                                      "OMPI_MCA_ess_base_jobid"};
constexpr std::array kAttemptVariables = {"TORCHELASTIC_RESTART_COUNT", "SLURM_RESTART_COUNT"};

class Environment {
 public:
  explicit Environment(const std::function<const char*(const char*)>& get_variable)
      : get_variable_(&get_variable) {}

  // It is empty if the variable is not set.
  [[nodiscard]] std::string_view Text(const char* name) const {
    const char* const text = *name == '\0' ? nullptr : (*get_variable_)(name);
    return text == nullptr ? "" : text;
  }

  [[nodiscard]] std::optional<std::int64_t> Number(const char* name, std::int64_t least) const {
    const std::string_view text = Text(name);
    std::int64_t number = 0;
    const auto parsed = std::from_chars(text.begin(), text.end(), number);
    const bool is_good = parsed.ec == std::errc() && parsed.ptr == text.end() && number >= least;
    return is_good ? std::optional(number) : std::nullopt;
  }

  // A batch script has the variables of Slurm's task 0, but only what srun starts is a task.
  [[nodiscard]] bool IsSlurmBatchScript() const {
    return Text("ENVIRONMENT") == "BATCH" && Text("SLURM_STEP_ID").empty();
  }

 private:
  const std::function<const char*(const char*)>* get_variable_;
};

Identity FromLaunchers(const Environment& environment) {
  Identity identity;
  for (const RankVariables& names : kRankVariables) {
    if (names.only_beside != nullptr && environment.Text(names.only_beside).empty()) continue;
    if (std::string_view(names.rank) == "SLURM_PROCID" && environment.IsSlurmBatchScript())
      continue;
    identity.rank = environment.Number(names.rank, 0);
    if (!identity.rank) continue;
    identity.world_size = environment.Number(names.world_size, 1);
    break;
  }
  for (const char* const name : kJobVariables) {
    // torchrun's id is "none" unless it was given one.
    const std::string_view job = environment.Text(name);
    if (identity.job.empty() && job != "none") identity.job = job;
  }
  for (const char* const name : kAttemptVariables) {
    if (!identity.attempt) identity.attempt = environment.Number(name, 0);
  }
  return identity;
}

}  // namespace

Identity Overlay(const Identity& preferred, const Identity& fallback) {
  const std::string& job = preferred.job.empty() ? fallback.job : preferred.job;
  Identity identity{
      .job = std::string(base::CutUtf8(job, recording::kMaxJobBytes)),
      .attempt = preferred.attempt ? preferred.attempt : fallback.attempt,
      .rank = preferred.rank ? preferred.rank : fallback.rank,
      .world_size = preferred.world_size ? preferred.world_size : fallback.world_size};
  // The two then come from different jobs, and the rank is the one that tells processes apart.
  if (identity.rank && identity.world_size && *identity.rank >= *identity.world_size)
    identity.world_size.reset();
  return identity;
}

Identity IdentityFromEnvironment(const std::function<const char*(const char*)>& get_variable,
                                 std::vector<std::string>& problems) {
  const Environment environment(get_variable);
  const auto our_number = [&](const char* name, std::int64_t least) {
    const std::optional<std::int64_t> number = environment.Number(name, least);
    if (const std::string_view text = environment.Text(name); !number && !text.empty()) {
      problems.push_back(std::string(name) + " is ignored: '" + std::string(text) +
                         "' is not a whole number from " + std::to_string(least) + " up");
    }
    return number;
  };
  const Identity ours{.job = std::string(environment.Text("STEPSCOPE_JOB")),
                      .attempt = our_number("STEPSCOPE_ATTEMPT", 0),
                      .rank = our_number("STEPSCOPE_RANK", 0),
                      .world_size = our_number("STEPSCOPE_WORLD_SIZE", 1)};
  Identity identity = Overlay(ours, FromLaunchers(environment));
  if (ours.world_size && !identity.world_size)
    problems.emplace_back("STEPSCOPE_WORLD_SIZE is ignored: the rank is not below it");
  return identity;
}

}  // namespace stepscope::internal::profiler
