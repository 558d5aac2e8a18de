#pragma once

#include <memory>

namespace at {
class Tensor;
}

namespace frcnn {

// How tensors travel between ranks: NCCL on GPUs, a ring of TCP connections on the CPU.
class Communicator {
 public:
  virtual ~Communicator() = default;

  virtual const char* name() const = 0;

  // Replaces a contiguous float tensor by its sum over the ranks, with the same bits on each. On a GPU it is
  // only queued on the current stream, and may be captured in a graph.
  virtual void sum(const at::Tensor& tensor) = 0;

  // Every rank calls this last, once no graph holds a `sum`. The destructor does not communicate.
  virtual void close() {}
};

class World;

// Every rank calls the same one. The first makes `gpu` the current device. In the second, for the CPU, each
// rank listens until its neighbour has connected, on loopback if the job is on one machine.
std::unique_ptr<Communicator> make_nccl_communicator(World& world, int gpu);
std::unique_ptr<Communicator> make_ring_communicator(World& world);

}  // namespace frcnn
