#include "detection/dist/store.h"

#include <arpa/inet.h>
#include <netinet/in.h>
#include <sys/socket.h>
#include <torch/csrc/distributed/c10d/TCPStore.hpp>
#include <unistd.h>

#include <csignal>
#include <cstring>

#include "common/error.h"

namespace frcnn {
namespace {

constexpr std::chrono::hours kEndless{24 * 20};  // c10d counts milliseconds in an int.

void prepare_process() {
  // c10d logs a stack dump with each error that it throws.
  if (!process_variable("TORCH_CPP_LOG_LEVEL")) FLAGS_caffe2_log_level = c10::GLOG_FATAL;
  // Its server writes to the sockets of ranks that may have died.
  std::signal(SIGPIPE, SIG_IGN);
}

// c10d by itself listens on every interface, but takes over a socket that is already bound.
int bind_loopback(const Address& address) {
  sockaddr_in local{.sin_family = AF_INET, .sin_port = htons(address.port)};
  const int descriptor = socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0);
  const int on = 1;
  if (descriptor >= 0 && inet_pton(AF_INET, address.host.c_str(), &local.sin_addr) == 1 &&
      setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) == 0 &&
      bind(descriptor, reinterpret_cast<sockaddr*>(&local), sizeof local) == 0) {
    return descriptor;
  }
  const std::string reason = std::strerror(errno);
  if (descriptor >= 0) close(descriptor);
  throw std::runtime_error(reason);
}

int bound_port(int descriptor) {
  sockaddr_in local{};
  socklen_t size = sizeof local;
  getsockname(descriptor, reinterpret_cast<sockaddr*>(&local), &size);
  return ntohs(local.sin_port);
}

std::string first_line(const std::exception& error) {
  const std::string message = error.what();
  return message.substr(0, message.find('\n'));
}

std::vector<uint8_t> bytes_of(std::string_view text) { return {text.begin(), text.end()}; }

}  // namespace

struct Store::Connection {
  Connection(const std::string& host, const c10d::TCPStoreOptions& options, std::string owner_name)
      : store(host, options), owner(std::move(owner_name)) {
    store.setTimeout(kEndless);
  }

  template <typename Call>
  auto guarded(const Call& call) {
    try {
      return call(store);
    } catch (const std::exception&) {
      throw RunError("lost the connection to {} at {}:{}", owner, store.getHost(), store.getPort());
    }
  }

  std::vector<std::string> prefixed(std::vector<std::string> keys) const {
    for (std::string& key : keys) key.insert(0, prefix);
    return keys;
  }

  c10d::TCPStore store;
  std::string owner;
  std::string prefix;
};

Store::Store(std::unique_ptr<Connection> connection) : connection_(std::move(connection)) {}
Store::Store(Store&&) noexcept = default;
Store& Store::operator=(Store&&) noexcept = default;
Store::~Store() = default;

Store Store::serve(const Address& address) {
  prepare_process();
  c10d::TCPStoreOptions options{
      .port = static_cast<uint16_t>(address.port), .isServer = true, .waitWorkers = false};
  const bool loopback = address.host.starts_with("127.");
  try {
    if (loopback) {
      options.masterListenFd = bind_loopback(address);
      options.port = bound_port(*options.masterListenFd);
    }
    return Store(std::make_unique<Connection>(loopback ? address.host : kLoopback, options, "its own store"));
  } catch (const std::exception& error) {
    throw RunError("cannot listen for the other ranks on port {} ({}); set MASTER_PORT to a free one",
                   address.port, first_line(error));
  }
}

Store Store::connect(const Address& address, const std::string& owner, double seconds) {
  prepare_process();
  const c10d::TCPStoreOptions options{
      .port = static_cast<uint16_t>(address.port),
      .waitWorkers = false,
      .timeout = std::chrono::milliseconds(static_cast<int64_t>(seconds * 1000))};
  try {
    return Store(std::make_unique<Connection>(address.host, options, owner));
  } catch (const std::exception& error) {
    throw RunError("cannot reach {} at {}:{} ({})", owner, address.host, address.port, first_line(error));
  }
}

int Store::port() const { return connection_->store.getPort(); }

Store Store::reconnect() const {
  Store other = connect({connection_->store.getHost(), port()}, connection_->owner, 60);
  other.connection_->prefix = connection_->prefix;
  return other;
}

void Store::descend(const std::string& name) { connection_->prefix += name + '/'; }

void Store::set(const std::string& key, std::string_view value) {
  connection_->guarded([&](auto& store) { store.set(connection_->prefix + key, bytes_of(value)); });
}

std::string Store::set_once(const std::string& key, const std::string& value) {
  const std::vector<uint8_t> first = connection_->guarded(
      [&](auto& store) { return store.compareSet(connection_->prefix + key, {}, bytes_of(value)); });
  return {first.begin(), first.end()};
}

int64_t Store::add(const std::string& key, int64_t amount) {
  return connection_->guarded([&](auto& store) { return store.add(connection_->prefix + key, amount); });
}

void Store::erase(const std::string& key) {
  connection_->guarded([&](auto& store) { store.deleteKey(connection_->prefix + key); });
}

bool Store::has(const std::string& key) {
  return connection_->guarded([&](auto& store) { return store.check({connection_->prefix + key}); });
}

void Store::wait(const std::vector<std::string>& keys) {
  connection_->guarded([&](auto& store) { store.wait(connection_->prefixed(keys)); });
}

std::vector<std::string> Store::get_all(const std::vector<std::string>& keys) {
  std::vector<std::string> values;
  for (const std::vector<uint8_t>& value :
       connection_->guarded([&](auto& store) { return store.multiGet(connection_->prefixed(keys)); })) {
    values.emplace_back(value.begin(), value.end());
  }
  return values;
}

std::vector<std::string> keys_of_ranks(const std::string& name, int ranks) {
  std::vector<std::string> keys(ranks);
  for (int rank = 0; rank < ranks; ++rank) keys[rank] = fmt::format("{}/{}", name, rank);
  return keys;
}

}  // namespace frcnn
