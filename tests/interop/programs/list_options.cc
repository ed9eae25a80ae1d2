// Prints the tables of options, with tabs between: the struct, and a row's name, variable, default
// and another good value.
#include <iostream>

#include "profiler/control/option_tables.h"
#include "service/option_tables.h"
#include "tests/support/option_values.h"

namespace {

template <typename Options>
void Print(const char* name) {
  using stepscope::internal::profiler::TableOf;
  using stepscope::internal::service::TableOf;
  Options options;
  for (const auto& option : TableOf(options)) {
    std::cout << name << '\t' << option.name << '\t'
              << (option.variable == nullptr ? "" : option.variable) << '\t' << option.Text()
              << '\t' << stepscope::test::AnotherValue(option) << '\n';
  }
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape): a crash fails the test
  Print<stepscope::ProfilerOptions>("ProfilerOptions");
  Print<stepscope::FlightRecorderOptions>("FlightRecorderOptions");
  Print<stepscope::Identity>("Identity");
  Print<stepscope::ServerOptions>("ServerOptions");
  Print<stepscope::ClientOptions>("ClientOptions");
  Print<stepscope::CaptureOptions>("CaptureOptions");
}
