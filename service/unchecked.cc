// Only for builds with ThreadSanitizer.
#include "service/unchecked.h"

#include <pthread.h>

#include <memory>

extern "C" {
// Despite their names, these two cover reads as well.
void AnnotateIgnoreWritesBegin(const char* file, int line);
void AnnotateIgnoreWritesEnd(const char* file, int line);

int __real_pthread_create(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*);

// The linker sends gRPC's calls here. Ours are made by libstdc++, and so do not come.
int __wrap_pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                          void* argument) {
  struct Start {
    void* (*body)(void*);
    void* argument;
  };
  auto* const start = new Start{.body = body, .argument = argument};
  const auto run = [](void* given) {
    const stepscope::internal::service::InsideGrpc for_good;
    const std::unique_ptr<Start> own(static_cast<Start*>(given));
    return own->body(own->argument);
  };
  const int error_number = __real_pthread_create(thread, attributes, run, start);
  if (error_number != 0) delete start;
  return error_number;
}
}

namespace stepscope::internal::service {

void BeginUnchecked() noexcept { AnnotateIgnoreWritesBegin(__FILE__, __LINE__); }

void EndUnchecked() noexcept { AnnotateIgnoreWritesEnd(__FILE__, __LINE__); }

}  // namespace stepscope::internal::service
