// /metrics and /metrics.json over HTTP.
#include <sys/socket.h>

#include <future>
#include <thread>

#include "base/quiet_thread.h"
#include "service/credentials.h"
#include "service/endpoint.h"
#include "service/http_server.h"
#include "stepscope/metric_export.h"

namespace stepscope::internal::service {
namespace {

class MetricsEndpoint final : public Endpoint {
 public:
  MetricsEndpoint(const Address& address, const ServerOptions& options)
      : server_(MakeHttpServer(options.tls)) {
    if (!server_->is_valid()) {
      throw base::InvalidArgument(
          "cannot serve on {}: the TLS files are not valid, or the key is not the certificate's",
          address.ToString());
    }
    Configure(options);
    port_ = address.port == 0
                ? server_->bind_to_any_port(address.host)
                : (server_->bind_to_port(address.host, address.port) ? address.port : -1);
    if (port_ <= 0) {
      address.CheckFree();
      throw Error(ErrorCode::kUnavailable, "cannot listen on " + address.ToString());
    }
    std::promise<void> ending;
    ended_ = ending.get_future();
    thread_ = base::StartQuietThread("stepscope-http",
                                     [server = server_, ending = std::move(ending)]() mutable {
                                       server->listen_after_bind();
                                       ending.set_value();
                                     });
    // Until it runs, stop() does nothing.
    while (!server_->is_running() && !HasEnded(std::chrono::milliseconds(1))) {
    }
  }

  // A slow client may keep a thread for some seconds yet, and the job must not wait for that.
  ~MetricsEndpoint() override {
    server_->stop();
    if (HasEnded(std::chrono::seconds(1))) {
      thread_.join();
    } else {
      thread_.detach();
    }
  }

  [[nodiscard]] int port() const override { return port_; }

 private:
  [[nodiscard]] bool HasEnded(std::chrono::milliseconds within) const {
    return ended_.wait_for(within) == std::future_status::ready;
  }

  void Configure(const ServerOptions& options) {
    constexpr std::size_t kThreads = 4;
    server_->new_task_queue = [] { return new httplib::ThreadPool(kThreads); };
    // The library's own choice, SO_REUSEPORT, would let two processes share the port unnoticed.
    server_->set_socket_options([](int socket) {
      const int yes = 1;
      setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &yes, sizeof(yes));
    });
    // Before routing, so that no request's body is ever read.
    server_->set_pre_routing_handler(
        [options](const httplib::Request& request, httplib::Response& response) {
          // A few bytes of ranges could ask for the page a thousand times over.
          const_cast<httplib::Request&>(request).ranges.clear();
          Answer(options, request, response);
          return httplib::Server::HandlerResponse::Handled;
        });
  }

  static void Answer(const ServerOptions& options, const httplib::Request& request,
                     httplib::Response& response) {
    const auto refuse = [&](int status, const std::string& why) {
      response.status = status;
      response.set_content(why + "\n", "text/plain");
    };
    response.status = 200;
    response.set_header("X-Content-Type-Options", "nosniff");
    if (!IsAuthorized(request.get_header_value("Authorization"), options.token)) {
      response.set_header("WWW-Authenticate", "Bearer");
      refuse(401, "this server needs its token");
    } else if (request.method != "GET" && request.method != "HEAD") {
      response.set_header("Allow", "GET, HEAD");
      refuse(405, "this server takes only GET");
    } else if (request.path == "/metrics.json") {
      response.set_content(ToJson(options.registry.Collect()), "application/json; charset=utf-8");
    } else if (request.path != "/metrics") {
      refuse(404, "this server has /metrics and /metrics.json");
    } else if (request.get_header_value("Accept").find("application/openmetrics-text") !=
               std::string::npos) {
      response.set_content(ToOpenMetrics(options.registry.Collect()),
                           "application/openmetrics-text; version=1.0.0; charset=utf-8");
    } else {
      response.set_content(ToPrometheusText(options.registry.Collect()),
                           "text/plain; version=0.0.4; charset=utf-8");
    }
    // Its Brotli is far too slow to run inside the job.
    auto& headers = const_cast<httplib::Request&>(request).headers;
    headers.erase("Accept-Encoding");
  }

  std::shared_ptr<httplib::Server> server_;
  int port_ = 0;
  std::future<void> ended_;
  std::thread thread_;
};

}  // namespace

std::unique_ptr<Endpoint> ServeMetrics(const Address& address, const ServerOptions& options) {
  return std::make_unique<MetricsEndpoint>(address, options);
}

}  // namespace stepscope::internal::service
