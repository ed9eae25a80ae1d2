#pragma once

#ifdef __clang__
#define STEPSCOPE_CLANG_HAS(feature) __has_feature(feature)
#else
#define STEPSCOPE_CLANG_HAS(feature) 0
#endif

namespace stepscope::test {

#if defined(__SANITIZE_ADDRESS__) || STEPSCOPE_CLANG_HAS(address_sanitizer)
inline constexpr bool kAddressSanitizer = true;
#else
inline constexpr bool kAddressSanitizer = false;
#endif

#if defined(__SANITIZE_THREAD__) || STEPSCOPE_CLANG_HAS(thread_sanitizer)
inline constexpr bool kThreadSanitizer = true;
#else
inline constexpr bool kThreadSanitizer = false;
#endif

}  // namespace stepscope::test
