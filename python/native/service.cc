// stepscope._service: the server and the client.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>
#include <unistd.h>

#include <atomic>
#include <future>
#include <memory>

#include "python/native/keywords.h"
#include "python/native/support.h"
#include "service/option_tables.h"
#include "stepscope/client.h"
#include "stepscope/export.h"
#include "stepscope/server.h"

namespace stepscope::internal::python {
namespace {

// gRPC's threads do not survive a fork, so there its calls would hang.
void RequireOwnGrpc() {
  static const pid_t first_user = getpid();
  if (getpid() == first_user) return;
  throw Error(ErrorCode::kFailedPrecondition,
              "this process was forked from one that had used the server or the client, so it can "
              "use neither; start it with multiprocessing's 'spawn'");
}

// A call to several servers asks on several threads whether to cancel, so this one only watches.
template <typename Call>
auto Interruptibly(ClientOptions options, const Call& call) {
  RequireOwnGrpc();
  return WithoutGil([&](ReleasedGil& gil) {
    std::atomic<bool> cancelled = false;
    options.should_cancel = [&] { return cancelled.load(); };
    auto result = std::async(std::launch::async, [&] { return call(options); });
    while (result.wait_for(std::chrono::milliseconds(25)) != std::future_status::ready)
      cancelled = gil.Interrupted();
    return result.get();
  });
}

// For each address: its bytes and whether they are an XSpace, or else its error's code and message.
nb::list Capture(const std::vector<std::string>& addresses, const ClientOptions& client,
                 std::int64_t duration_ms, std::int64_t last_ms, const nb::dict& keywords) {
  CaptureOptions capture{.duration = std::chrono::milliseconds(duration_ms)};
  SetFromKeywords(service::TableOf(capture), keywords, "a capture");
  if (last_ms != 0) capture.last = std::chrono::milliseconds(last_ms);
  nb::list results;
  for (const CaptureOutcome& outcome : Interruptibly(client, [&](const ClientOptions& options) {
         return CaptureAll(addresses, capture, options);
       })) {
    results.append(
        outcome.error ? nb::make_tuple(Bytes(""), false, static_cast<int>(outcome.error->code()),
                                       Text(outcome.error->what()))
                      : nb::make_tuple(Bytes(outcome.trace.bytes), outcome.trace.is_xspace, 0, ""));
  }
  return results;
}

class RunningServer {
 public:
  explicit RunningServer(const ServerOptions& options)
      : server_(WithoutGil([&] { return std::make_unique<Server>(options); })) {}

  [[nodiscard]] nb::tuple Addresses() const {
    if (server_ == nullptr) return nb::make_tuple("", 0, "", 0);
    return nb::make_tuple(server_->grpc_address(), server_->grpc_port(), server_->metrics_address(),
                          server_->metrics_port());
  }

  void Stop() {
    std::unique_ptr<Server> server = std::move(server_);
    WithoutGil([&] { server.reset(); });
  }

 private:
  std::unique_ptr<Server> server_;
};

void Bind(nb::module_& module) {
  using String = const std::string&;
  nb::class_<RunningServer>(module, "Server")
      .def("__init__",
           [](RunningServer* self, String address, String metrics_address,
              const nb::dict& keywords) {
             ServerOptions options{.grpc_address = address, .metrics_address = metrics_address};
             SetFromKeywords(service::TableOf(options), keywords, "a server");
             RequireOwnGrpc();
             new (self) RunningServer(options);
           })
      .def("addresses", &RunningServer::Addresses)
      .def("stop", &RunningServer::Stop);

  nb::class_<ClientOptions>(module, "ClientOptions")
      .def("__init__", [](ClientOptions* self, const nb::dict& keywords) {
        ClientOptions options;
        SetFromKeywords(service::TableOf(options), keywords, "a client");
        new (self) ClientOptions(std::move(options));
      });
  module.def("capture", Capture);
  module.def("monitor", [](String address, const ClientOptions& client, std::int64_t duration_ms,
                           int level, bool with_time) {
    return Text(Interruptibly(client, [&](const ClientOptions& options) {
      return ToText(Client(address, options).Monitor(std::chrono::milliseconds(duration_ms), level),
                    with_time);
    }));
  });
  module.def("save_xspaces", [](const nb::dict& by_host, const nb::bytes& logdir) {
    std::vector<HostXSpace> hosts;
    for (const auto [host, xspace] : by_host)
      hosts.push_back({.host = nb::cast<std::string>(host),
                       .xspace = std::string(View(nb::cast<nb::bytes>(xspace)))});
    WithoutGil(
        [&hosts, path = std::string(View(logdir))] { SaveXSpacesForTensorBoard(hosts, path); });
  });
}

}  // namespace
}  // namespace stepscope::internal::python

// NOLINTNEXTLINE: nanobind's macro
NB_MODULE(_service, module) { stepscope::internal::python::Bind(module); }
