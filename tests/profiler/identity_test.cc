#include <unistd.h>

#include <cstdlib>
#include <map>
#include <string>

#include <gmock/gmock.h>
#include <stepscope/metric_export.h>
#include <stepscope/monitoring.h>
#include <stepscope/profiler.h>

#include "profiler/control/launchers.h"
#include "recording/read_file.h"
#include "tests/support/errors.h"
#include "tests/support/processes.h"
#include "tests/support/scratch_directory.h"

namespace stepscope {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using Variables = std::map<std::string, std::string>;

Identity IdentityIn(const Variables& variables, std::vector<std::string>* problems = nullptr) {
  std::vector<std::string> found;
  const Identity identity = internal::profiler::IdentityFromEnvironment(
      [&](const char* name) {
        return variables.contains(name) ? variables.at(name).c_str() : nullptr;
      },
      problems != nullptr ? *problems : found);
  EXPECT_THAT(found, ElementsAre());
  return identity;
}

Identity IdentityOf(const Trace& trace) {
  const Trace::Process& process = trace.processes.at(0);
  return {.job = std::string(trace.strings[process.job]),
          .attempt = process.attempt,
          .rank = process.rank,
          .world_size = process.world_size};
}

TEST(Launchers, EachIsUnderstood) {
  const std::vector<std::pair<Variables, Identity>> cases = {
      {{}, {}},
      {{{"RANK", "3"},
        {"WORLD_SIZE", "8"},
        {"TORCHELASTIC_RUN_ID", "bert"},
        {"TORCHELASTIC_RESTART_COUNT", "1"}},
       {"bert", 1, 3, 8}},
      {{{"RANK", "0"}, {"TORCHELASTIC_RUN_ID", "none"}}, {.rank = 0}},
      {{{"SLURM_PROCID", "5"},
        {"SLURM_NTASKS", "6"},
        {"SLURM_JOB_ID", "771"},
        {"SLURM_RESTART_COUNT", "2"}},
       {"771", 2, 5, 6}},
      {{{"OMPI_COMM_WORLD_RANK", "1"}, {"OMPI_COMM_WORLD_SIZE", "2"}, {"PMIX_NAMESPACE", "prte-9"}},
       {.job = "prte-9", .rank = 1, .world_size = 2}},
      {{{"PMI_RANK", "1"}, {"PMI_SIZE", "4"}}, {.rank = 1, .world_size = 4}},
      {{{"JAX_PROCESS_ID", "2"}, {"JAX_NUM_PROCESSES", "4"}}, {.rank = 2, .world_size = 4}},
      {{{"TPU_WORKER_ID", "7"}}, {.rank = 7}},
      {{{"JOB_COMPLETION_INDEX", "2"}, {"JAX_COORDINATOR_ADDRESS", "first:1234"}}, {.rank = 2}},
      {{{"JOB_COMPLETION_INDEX", "2"}}, {}},
  };
  for (const auto& [variables, identity] : cases)
    EXPECT_EQ(IdentityIn(variables), identity) << testing::PrintToString(variables);
}

TEST(Launchers, TheInnermostGivesBothRankAndWorldSize) {
  Variables variables = {{"SLURM_JOB_ID", "771"},
                         {"SLURM_PROCID", "1"},
                         {"SLURM_NTASKS", "2"},
                         {"TORCHELASTIC_RUN_ID", "none"},
                         {"RANK", "0"}};
  EXPECT_EQ(IdentityIn(variables), (Identity{.job = "771", .rank = 0}));
  variables.insert({{"WORLD_SIZE", "16"}, {"STEPSCOPE_RANK", "9"}, {"STEPSCOPE_JOB", "mine"}});
  EXPECT_EQ(IdentityIn(variables), (Identity{.job = "mine", .rank = 9, .world_size = 16}));
}

TEST(Launchers, ABatchScriptIsNoTask) {
  Variables variables = {{"ENVIRONMENT", "BATCH"}, {"SLURM_PROCID", "0"}, {"SLURM_NTASKS", "4"}};
  EXPECT_EQ(IdentityIn(variables), Identity());
  variables["SLURM_STEP_ID"] = "0";
  EXPECT_EQ(IdentityIn(variables), (Identity{.rank = 0, .world_size = 4}));
}

TEST(Launchers, ABadValueIsLeftOutAndOursIsNamed) {
  EXPECT_EQ(IdentityIn({{"RANK", "captain"}, {"PMI_RANK", "2"}, {"PMI_SIZE", "2"}}),
            Identity{.rank = 2});
  EXPECT_EQ(IdentityIn({{"RANK", "-1"}, {"WORLD_SIZE", "1"}}), Identity());
  std::vector<std::string> problems;
  EXPECT_EQ(IdentityIn({{"STEPSCOPE_RANK", "1x"}, {"RANK", "4"}, {"STEPSCOPE_WORLD_SIZE", "2"}},
                       &problems),
            Identity{.rank = 4});
  EXPECT_THAT(problems, ElementsAre(HasSubstr("STEPSCOPE_RANK is ignored: '1x'"),
                                    HasSubstr("STEPSCOPE_WORLD_SIZE is ignored")));
}

// The tests may themselves be run by a launcher, so they set every member.
class ThisProcess : public testing::Test {
 protected:
  ~ThisProcess() override { SetIdentity({}); }

  const Identity third{"job \"7\"", 0, 3, 4};
  test::ScratchDirectory directory;
};

TEST_F(ThisProcess, IsNamedInASessionEvenIfItLearnsItsRankLate) {
  Start();
  SetIdentity(third);
  const Trace trace = Stop();
  EXPECT_EQ(IdentityOf(trace), third);
  EXPECT_EQ(GetIdentity(), third);
  EXPECT_EQ(trace.strings[trace.processes[0].id].size(), 16);
  EXPECT_EQ(trace.processes[0].parent_pid, getppid());
}

TEST_F(ThisProcess, SeesAVariableThatWasSetAfterLoading) {
  EXPECT_TRUE(test::PassesInChild([] {
    setenv("STEPSCOPE_RANK", "41", 1);  // NOLINT(concurrency-mt-unsafe): the child has one thread
    Start();
    EXPECT_EQ(Stop().processes[0].rank, 41);
  }));
}

TEST_F(ThisProcess, IsNamedInItsRingAndInWhatATriggerSaves) {
  const FlightRecorder recorder(
      {.path = directory / "ring", .triggers = {.directory = directory / "saved", .after = {}}});
  SetIdentity(third);
  recorder.Trigger("asked");
  ASSERT_TRUE(test::Eventually([&] { return !recorder.saves().files.empty(); }));
  for (const std::string& path : {recorder.path(), recorder.saves().files[0]}) {
    const Trace trace = internal::recording::ReadRecordingFile(path).value();
    const internal::recording::Summary summary = internal::recording::PeekRecording(path).value();
    EXPECT_EQ(IdentityOf(trace), third);
    EXPECT_EQ(summary.identity, third);
    EXPECT_EQ(summary.id, trace.strings[trace.processes[0].id]);
    EXPECT_EQ(summary.is_triggered, path != recorder.path());
    EXPECT_THAT(recorder.saves().files[0], HasSubstr(summary.id));
  }
}

TEST_F(ThisProcess, GivesAForkedChildItsRankButNotItsId) {
  SetIdentity(third);
  Start();
  const Trace parent = Stop();
  EXPECT_TRUE(test::PassesInChild([&] {
    Start();
    const Trace child = Stop();
    EXPECT_EQ(IdentityOf(child), third);
    EXPECT_EQ(child.processes[0].parent_pid, parent.processes[0].pid);
    EXPECT_NE(child.strings[child.processes[0].id], parent.strings[parent.processes[0].id]);
  }));
}

TEST_F(ThisProcess, LabelsTheInfoMetric) {
  SetIdentity(third);
  EXPECT_THAT(
      ToPrometheusText(CollectMetrics()),
      HasSubstr(
          R"(stepscope_identity_info{job_id="job \"7\"",attempt="0",rank="3",world_size="4",host=")"));
}

TEST_F(ThisProcess, KeepsItsIdentityIfGivenABadOne) {
  SetIdentity(third);
  for (const Identity& bad : {Identity{.rank = -1},
                              {.attempt = -1},
                              {.world_size = 0},
                              {.rank = 2, .world_size = 2},
                              {.job = std::string(256, 'j')}}) {
    EXPECT_THAT([&] { SetIdentity(bad); }, test::FailsWith(ErrorCode::kInvalidArgument, "must"));
  }
  EXPECT_EQ(GetIdentity(), third);
}

}  // namespace
}  // namespace stepscope
