#include "detection/dist/socket.h"

#include <netdb.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include <array>
#include <memory>

#include "common/error.h"

namespace frcnn {

Socket Socket::open(const Address& address, bool listens) {
  const addrinfo wanted{.ai_socktype = SOCK_STREAM};
  addrinfo* found = nullptr;
  const int status = getaddrinfo(address.host.c_str(), std::to_string(address.port).c_str(), &wanted, &found);
  if (status != 0) throw RunError("{}", gai_strerror(status));
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> owner(found, freeaddrinfo);
  int error = 0;
  for (; found != nullptr; found = found->ai_next) {
    Socket socket(::socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int descriptor = socket.descriptor_;
    const int on = 1;
    const int off = 0;
    setsockopt(descriptor, IPPROTO_IPV6, IPV6_V6ONLY, &off, sizeof off);
    setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (listens
            ? bind(descriptor, found->ai_addr, found->ai_addrlen) == 0 && ::listen(descriptor, SOMAXCONN) == 0
            : ::connect(descriptor, found->ai_addr, found->ai_addrlen) == 0) {
      return socket;
    }
    error = errno;
  }
  throw RunError("{}", std::strerror(error));
}

Socket Socket::listen(const Address& address) {
  if (address.is_loopback()) return open(address, /*listens=*/true);
  try {
    return open({"::", address.port}, /*listens=*/true);  // This takes IPv4 too.
  } catch (const RunError&) {
    return open({"0.0.0.0", address.port}, /*listens=*/true);
  }
}

Socket Socket::connect(const Address& address) { return open(address, /*listens=*/false); }

Socket Socket::accept() const {
  const int descriptor = accept4(descriptor_, nullptr, nullptr, SOCK_CLOEXEC);
  if (descriptor < 0) throw RunError("{}", std::strerror(errno));
  return Socket(descriptor);
}

Socket::~Socket() {
  if (descriptor_ >= 0) close(descriptor_);
}

Address Socket::address() const {
  sockaddr_storage own{};
  socklen_t size = sizeof own;
  getsockname(descriptor_, reinterpret_cast<sockaddr*>(&own), &size);
  std::array<char, NI_MAXHOST> host{};
  std::array<char, NI_MAXSERV> port{};
  getnameinfo(reinterpret_cast<sockaddr*>(&own), size, host.data(), host.size(), port.data(), port.size(),
              NI_NUMERICHOST | NI_NUMERICSERV);
  return {host.data(), std::stoi(port.data())};
}

}  // namespace frcnn
