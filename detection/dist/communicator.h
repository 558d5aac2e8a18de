#pragma once

namespace at {
class Tensor;
}

namespace frcnn {

// How tensors travel between ranks: NCCL, MPI or the store.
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

}  // namespace frcnn
