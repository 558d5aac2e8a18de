#pragma once

#include <utility>

#include "detection/dist/rank_info.h"

namespace frcnn {

// A TCP socket. A call that fails throws a RunError with the system's reason.
class Socket {
 public:
  // A loopback host is reachable from this machine alone, any other on every interface. Port 0 takes a free
  // one.
  static Socket listen(const Address& address);
  static Socket connect(const Address& address);
  Socket accept() const;

  Socket(Socket&& other) noexcept : descriptor_(other.release()) {}
  ~Socket();

  Address address() const;  // of this end, in numbers
  int descriptor() const { return descriptor_; }
  int release() { return std::exchange(descriptor_, -1); }

 private:
  explicit Socket(int descriptor) : descriptor_(descriptor) {}
  static Socket open(const Address& address, bool listens);

  int descriptor_;
};

}  // namespace frcnn
