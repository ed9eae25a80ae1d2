#include "base/forks.h"

#include <string>

#include <gmock/gmock.h>

#include "tests/support/processes.h"

namespace stepscope::internal::base {
namespace {

std::string fork_calls;

template <char kName>
constexpr ForkHandlers kLoggedHandlers = {.before = [] { fork_calls += {'b', kName, ' '}; },
                                          .in_parent = [] { fork_calls += {'p', kName, ' '}; },
                                          .in_child = [] { fork_calls += {'c', kName, ' '}; }};

// It takes the places of two parts that this program does not load.
TEST(ForkOrder, IsThatOfTheListAndNotOfRegistration) {
  HandleForks(ForkParticipant::kNvtxNames, kLoggedHandlers<'2'>);
  HandleForks(ForkParticipant::kPython, kLoggedHandlers<'1'>);
  const std::uint32_t forks = ForkCount();
  EXPECT_TRUE(test::PassesInChild([&] {
    EXPECT_EQ(fork_calls, "b1 b2 c2 c1 ");
    EXPECT_NE(ForkCount(), forks);
  }));
  EXPECT_EQ(fork_calls, "b1 b2 p2 p1 ");
  EXPECT_EQ(ForkCount(), forks);
  HandleForks(ForkParticipant::kNvtxNames, {});
  HandleForks(ForkParticipant::kPython, {});
}

}  // namespace
}  // namespace stepscope::internal::base
