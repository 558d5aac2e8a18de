// The ring all-reduce (Patarasuk and Yuan, 2009) over TCP, which sums tensors on the CPU under every
// launcher.
//
// It is ours because no library can take its place. LibTorch contains Gloo, but its wheels leave out Gloo's
// headers, without which ProcessGroupGloo.hpp does not compile. MPI works only under mpirun. Summing through
// the TCPStore is too slow; docs/distributed.md has the measurement.

#include <ATen/core/Tensor.h>
#include <poll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <span>

#include "common/error.h"
#include "detection/dist/socket.h"
#include "detection/dist/world.h"

namespace frcnn {
namespace {

constexpr int64_t kLargestChunk = 1 << 20;  // in elements; it bounds the memory for what arrives

std::span<char> bytes_of(const at::Tensor& tensor) {
  return {static_cast<char*>(tensor.data_ptr()), tensor.nbytes()};
}

// The bytes that a send or receive has moved. A broken connection makes it wait for the watchdog, which can
// tell a rank that has died from the neighbours that have left because of it.
size_t moved(ssize_t result) {
  if (result < 0 && (errno == EAGAIN || errno == EINTR)) return 0;
  if (result > 0) return result;
  while (true) pause();
}

class RingCommunicator : public Communicator {
 public:
  RingCommunicator(const RankInfo& self, Socket next, Socket previous)
      : rank_(self.rank), size_(self.size), next_(std::move(next)), previous_(std::move(previous)) {}

  const char* name() const override { return "TCP"; }

  void sum(const at::Tensor& tensor) override {
    std::string own = fmt::format("{:20}", tensor.numel());
    std::string neighbours = own;
    pass(own, neighbours);
    if (own != neighbours) throw RunError("the ranks sum tensors of different sizes");
    for (const at::Tensor& part : tensor.view(-1).split(kLargestChunk * size_)) {
      // A 16-bit sum is rounded once, not at each rank.
      const at::Tensor wide = part.element_size() < 4 ? part.to(at::kFloat) : part;
      sum_chunks(wide.tensor_split(size_));
      part.copy_(wide);
    }
  }

 private:
  // A reduce-scatter, then an all-gather. One rank finishes each chunk, so all get the same bits.
  void sum_chunks(const std::vector<at::Tensor>& chunks) {
    const auto chunk = [&](int step) -> const at::Tensor& {
      return chunks[(rank_ + 2 * size_ - step) % size_];
    };
    for (int step = 0; step < size_ - 1; ++step) {
      const at::Tensor term = chunk(step + 1).new_empty(chunk(step + 1).sizes());
      pass(bytes_of(chunk(step)), bytes_of(term));
      chunk(step + 1).add_(term);
    }
    for (int step = size_ - 1; step < 2 * (size_ - 1); ++step) {
      pass(bytes_of(chunk(step)), bytes_of(chunk(step + 1)));
    }
  }

  // Sends and receives at once: if every rank sent first, all would wait on full buffers.
  void pass(std::span<const char> out, std::span<char> in) {
    while (!out.empty() || !in.empty()) {
      std::array ends{pollfd{out.empty() ? -1 : next_.descriptor(), POLLOUT},
                      pollfd{in.empty() ? -1 : previous_.descriptor(), POLLIN}};
      poll(ends.data(), ends.size(), -1);
      if (ends[0].revents != 0) {
        out = out.subspan(moved(send(ends[0].fd, out.data(), out.size(), MSG_DONTWAIT | MSG_NOSIGNAL)));
      }
      if (ends[1].revents != 0) in = in.subspan(moved(recv(ends[1].fd, in.data(), in.size(), MSG_DONTWAIT)));
    }
  }

  int rank_;
  int size_;
  Socket next_;
  Socket previous_;
};

}  // namespace

std::unique_ptr<Communicator> make_ring_communicator(World& world) {
  const RankInfo& self = world.self();
  const int next = (self.rank + 1) % self.size;
  // A rank is reached at the address from which it reaches the store.
  const Address own = self.on_one_machine() ? Address{kLoopback} : Socket::connect(self.store).address();
  const std::string host = world.all_gather(own.host)[next];
  const bool all_on_loopback = !world.any(!own.is_loopback());
  const Socket listener = Socket::listen({all_on_loopback ? kLoopback : ""});
  Address address{host, std::stoi(world.all_gather(std::to_string(listener.address().port))[next])};
  // On the store's machine that may be loopback, but the others know the machine by the store's address.
  if (address.is_loopback()) address.host = all_on_loopback ? kLoopback : self.store.host;
  try {
    Socket to_next = Socket::connect(address);
    return std::make_unique<RingCommunicator>(self, std::move(to_next), listener.accept());
  } catch (const RunError& error) {
    throw RunError("cannot reach rank {} at {}:{} ({})", next, address.host, address.port, error.what());
  }
}

}  // namespace frcnn
