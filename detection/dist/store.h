#pragma once

#include <memory>
#include <string>
#include <vector>

#include "detection/dist/rank_info.h"

namespace frcnn {

// One connection to c10d's TCPStore, the key-value store through which ranks find and watch each other. A
// call may wait without end, and holds up the connection meanwhile: the watchdog sets the limit. A lost
// connection is a RunError.
class Store {
 public:
  // Serves for as long as the object lives. A loopback host is reachable from this machine alone, any other
  // on every interface. Port 0 takes a free one.
  static Store serve(const Address& address);

  // Keeps trying for `seconds`. `owner` names the serving process in errors.
  static Store connect(const Address& address, const std::string& owner, double seconds);

  Store(Store&&) noexcept;
  Store& operator=(Store&&) noexcept;
  ~Store();

  int port() const;
  Store reconnect() const;                // another connection, with the same prefix
  void descend(const std::string& name);  // From now on, keys lie under `name`.

  void set(const std::string& key, std::string_view value);                // at most kLargestValue bytes
  std::string set_once(const std::string& key, const std::string& value);  // returns the first value ever set
  int64_t add(const std::string& key, int64_t amount);
  void erase(const std::string& key);
  bool has(const std::string& key);

  // These wait until the keys exist.
  void wait(const std::vector<std::string>& keys);
  std::vector<std::string> get_all(const std::vector<std::string>& keys);
  std::string get(const std::string& key) { return get_all({key}).front(); }

  static constexpr size_t kLargestValue = 4 << 20;  // The server refuses more than 8 MiB.

 private:
  struct Connection;
  explicit Store(std::unique_ptr<Connection> connection);
  std::unique_ptr<Connection> connection_;
};

// "`name`/0" to "`name`/`ranks` - 1".
std::vector<std::string> keys_of_ranks(const std::string& name, int ranks);

}  // namespace frcnn
