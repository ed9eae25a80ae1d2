// Capturing from and monitoring other processes: ours, TensorFlow's and JAX's.
//
// Calls block, and throw an Error that starts with the address. Its code tells the cases apart:
// kUnavailable is unreachable, kAborted is busy, kUnauthenticated is refused, kNotFound is empty
// or without a flight recorder, and kUnimplemented is a server that cannot do this.
#pragma once

#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "stepscope/api.h"
#include "stepscope/error.h"
#include "stepscope/monitor.h"

namespace stepscope {

namespace internal::service {
class Channel;
}  // namespace internal::service

struct ClientOptions {
  /// TLS is used if this is set or any of the three paths of PEM files below is given.
  bool tls = false;
  std::string authority{};  ///< Who signed the server's certificate, if not one the system trusts.
  std::string certificate{};
  std::string key{};

  /// Without TLS it is sent only to loopback addresses, unless `insecure` is set.
  std::string token{};
  bool insecure = false;

  std::chrono::milliseconds connect_timeout = std::chrono::seconds(5);

  /// Asked many times a second during a call. Once it says so, the call ends as kCancelled.
  std::function<bool()> should_cancel{};
};

struct CaptureOptions {
  std::chrono::milliseconds duration = std::chrono::seconds(2);
  int level = 2;
  bool gpu = true;  ///< Asks for the GPUs' work too.

  /// Instead of recording, fetches this much of the past from the process's flight recorder.
  std::optional<std::chrono::nanoseconds> last{};

  /// When to begin, by the server's clock. 0 is at once.
  std::int64_t start_unix_ns = 0;

  /// TensorFlow's server sends nothing back, and writes a file instead. It is told to do so below
  /// this directory, from where the file is read and removed. If empty, the temporary directory.
  std::string shared_directory{};
};

/// Serialized, for ParseTrace() or SaveXSpacesForTensorBoard().
struct CapturedTrace {
  std::string bytes;
  bool is_xspace = true;  ///< TensorFlow 1 sends its older Trace message.
};

/// For one server. Any thread may call it.
class STEPSCOPE_API Client {
 public:
  /// `address` is HOST:PORT, or PORT alone for loopback. Nothing is sent until a call.
  explicit Client(const std::string& address, const ClientOptions& options = {});
  Client(Client&& other) noexcept;
  Client& operator=(Client&& other) noexcept;
  ~Client();

  [[nodiscard]] CapturedTrace Capture(const CaptureOptions& options = {}) const;

  /// `level` is 1 or 2.
  [[nodiscard]] MonitorFigures Monitor(std::chrono::milliseconds duration, int level = 1) const;

  /// Gives the process a flight recorder if it has none, for CaptureOptions::last.
  void StartContinuousProfiling(int level = 2) const;

  /// Leaves a flight recorder that the process had of its own.
  void StopContinuousProfiling() const;

 private:
  std::unique_ptr<internal::service::Channel> channel_;
};

struct CaptureOutcome {
  std::string address;
  CapturedTrace trace;  ///< Only if there is no `error`.
  std::optional<Error> error;
};

/// Captures from all at once, with one start time. One that fails does not hinder the others.
STEPSCOPE_API std::vector<CaptureOutcome> CaptureAll(const std::vector<std::string>& addresses,
                                                     CaptureOptions capture,
                                                     const ClientOptions& client = {});

}  // namespace stepscope
