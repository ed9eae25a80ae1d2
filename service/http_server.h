#pragma once

#include <memory>

#include <httplib.h>

#include "stepscope/server.h"

namespace stepscope::internal::service {

/// A server that takes one request on each connection, and hangs up on one that is very large or
/// slow. If the TLS files are not valid, nor is the server.
std::unique_ptr<httplib::Server> MakeHttpServer(const ServerTls& tls);

}  // namespace stepscope::internal::service
