// cpp-httplib keeps all of a request's line and headers, however many bytes or hours they take, and
// before any token is seen. So it is given them through a stream that ends.
#include "service/http_server.h"

#include <fcntl.h>
#include <poll.h>

#include <array>
#include <cerrno>
#include <chrono>
#include <csignal>
#include <string>
#include <string_view>

#include "base/descriptor.h"

namespace stepscope::internal::service {
namespace {

#ifdef CPPHTTPLIB_HEADER_MAX_COUNT  // these releases bound a request's size by themselves

using PlainServer = httplib::Server;
using TlsServer = httplib::SSLServer;

#else

using Clock = std::chrono::steady_clock;

constexpr std::size_t kMostRequestBytes = std::size_t{64} << 10U;
constexpr std::chrono::seconds kTimeForRequest{10};
constexpr int kMostMillisToRead = 2000;
constexpr int kMostMillisToWrite = 5000;

class Connection final : public httplib::Stream {
 public:
  Connection(int socket, SSL_CTX* tls)
      : socket_(socket), tls_(tls == nullptr ? nullptr : SSL_new(tls), SSL_free) {
    is_open_ = fcntl(socket, F_SETFL, O_NONBLOCK) == 0 &&
               (tls == nullptr || (tls_ != nullptr && SSL_set_fd(tls_.get(), socket) == 1 &&
                                   Retry(POLLIN, [this] { return SSL_accept(tls_.get()); }) > 0));
  }
  Connection(const Connection&) = delete;
  Connection& operator=(const Connection&) = delete;
  ~Connection() override {
    if (tls_ != nullptr && is_open_) SSL_shutdown(tls_.get());
    shutdown(socket(), SHUT_RDWR);  // a forked child may hold it too
  }

  ssize_t read(char* bytes, std::size_t size) override {
    if (unread_.empty()) {
      if (!is_open_ || received_ >= kMostRequestBytes) return -1;
      const int room = static_cast<int>(std::min(buffer_.size(), kMostRequestBytes - received_));
      const ssize_t count = Retry(POLLIN, [&] {
        return tls_ != nullptr ? SSL_read(tls_.get(), buffer_.data(), room)
                               : recv(socket(), buffer_.data(), static_cast<std::size_t>(room), 0);
      });
      if (count <= 0) return -1;
      unread_ = {buffer_.data(), static_cast<std::size_t>(count)};
      received_ += unread_.size();
    }
    const std::size_t count = unread_.copy(bytes, size);
    unread_.remove_prefix(count);
    return static_cast<ssize_t>(count);
  }

  ssize_t write(const char* bytes, std::size_t size) override {
    constexpr std::size_t kPieceBytes = std::size_t{1} << 20U;
    const std::size_t piece = std::min(size, kPieceBytes);
    return Retry(POLLOUT, [&] {
      return tls_ != nullptr ? SSL_write(tls_.get(), bytes, static_cast<int>(piece))
                             : send(socket(), bytes, piece, MSG_NOSIGNAL);
    });
  }

  [[nodiscard]] bool is_readable() const override { return is_open_; }
  [[nodiscard]] bool is_writable() const override { return is_open_; }
  [[nodiscard]] socket_t socket() const override { return socket_.get(); }
  void get_remote_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}
  void get_local_ip_and_port(std::string& /*ip*/, int& /*port*/) const override {}

 private:
  // What `attempt` gives once it succeeds, or -1. `purpose` is POLLIN or POLLOUT.
  template <typename Attempt>
  ssize_t Retry(short purpose, const Attempt& attempt) {
    while (purpose == POLLOUT || Clock::now() < request_deadline_) {
      if (tls_ != nullptr) ERR_clear_error();
      const ssize_t result = attempt();
      if (result > 0) return result;
      pollfd wanted{.fd = socket(), .events = WaitsFor(result, purpose), .revents = 0};
      const int millis = purpose == POLLIN ? kMostMillisToRead : kMostMillisToWrite;
      if (wanted.events == 0 || poll(&wanted, 1, millis) <= 0) break;
    }
    return -1;
  }

  // 0 if the attempt has failed for good.
  [[nodiscard]] short WaitsFor(ssize_t result, short purpose) const {
    if (tls_ == nullptr) return result < 0 && errno == EAGAIN ? purpose : short{0};
    const int error = SSL_get_error(tls_.get(), static_cast<int>(result));
    if (error == SSL_ERROR_WANT_READ) return POLLIN;
    return error == SSL_ERROR_WANT_WRITE ? POLLOUT : 0;
  }

  base::Descriptor socket_;
  std::unique_ptr<SSL, void (*)(SSL*)> tls_;
  Clock::time_point request_deadline_ = Clock::now() + kTimeForRequest;
  bool is_open_ = false;
  std::array<char, 4096> buffer_{};
  std::string_view unread_;  // of buffer_
  std::size_t received_ = 0;
};

template <typename Base>
class Bounded final : public Base {
 public:
  using Base::Base;

 private:
  bool process_and_close_socket(socket_t socket) override {
    SSL_CTX* tls = nullptr;
    if constexpr (requires { this->ssl_context(); }) tls = this->ssl_context();
    Connection connection(socket, tls);
    if (!connection.is_readable()) return false;
    bool closed = false;
    if constexpr (requires { this->process_request(connection, true, closed, nullptr); }) {
      return this->process_request(connection, true, closed, nullptr);
    } else {  // later releases take both ends' addresses, for handlers that want them
      return this->process_request(connection, "", 0, "", 0, true, closed, nullptr);
    }
  }
};

using PlainServer = Bounded<httplib::Server>;
using TlsServer = Bounded<httplib::SSLServer>;

#endif

}  // namespace

// The library makes the whole process ignore SIGPIPE. Our threads block it, so that can be undone.
std::unique_ptr<httplib::Server> MakeHttpServer(const ServerTls& tls) {
  struct sigaction programs{};
  sigaction(SIGPIPE, nullptr, &programs);
  std::unique_ptr<httplib::Server> server;
  if (tls.certificate.empty()) {
    server = std::make_unique<PlainServer>();
  } else {
    server = std::make_unique<TlsServer>(
        tls.certificate.c_str(), tls.key.c_str(),
        tls.client_authority.empty() ? nullptr : tls.client_authority.c_str());
  }
  sigaction(SIGPIPE, &programs, nullptr);
  // A connection holds a thread, and holds up shutdown.
  server->set_keep_alive_max_count(1);
  server->set_keep_alive_timeout(2);
  server->set_read_timeout(2);
  return server;
}

}  // namespace stepscope::internal::service
