// One rank of a job whose pace a test sets. Each byte on standard input lets it go on, and it
// prints a line each time that it has come to a collective.
#include <sys/wait.h>
#include <unistd.h>

#include <cstdio>

#include <stepscope/profiler.h>

namespace {

void Announce() {
  std::puts("waiting");
  std::fflush(stdout);
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  const pid_t child = fork();
  if (child == 0) {
    stepscope::Span("load batch").End();  // as a data loader's worker does
    return 0;
  }
  waitpid(child, nullptr, 0);
  // A ring opens at the first event, so this one opens only after the child's has closed.
  stepscope::Span("set up").End();
  Announce();
  for (int number = 0; std::getchar() == 's'; ++number) {
    const stepscope::Step step("train", number);
    {
      STEPSCOPE_SPAN("forward");
      std::getchar();
    }
    STEPSCOPE_SPAN("all_reduce");
    Announce();
    std::getchar();
  }
}
