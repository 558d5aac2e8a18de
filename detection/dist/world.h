#pragma once

#include <c10/core/Device.h>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "detection/config/config.h"
#include "detection/dist/communicator.h"
#include "detection/dist/failure.h"

namespace frcnn {

struct Fact {
  std::string name;
  std::string value;  // one line
};

// The ranks of a job, as one of them sees them. One process is a world of size one, in which nothing waits
// and nothing listens. Every rank must make the same calls in the same order, `note_work` aside.
class World {
 public:
  World();
  ~World();

  // Joins the job, runs `body` on this rank and returns its exit status. With several ranks, a failure of any
  // of them goes to `on_failure` on each. `body` must destroy the CUDA graphs that it makes.
  static int run(const RankInfo& self, const DistOptions& options, const FailureHandler& on_failure,
                 const std::function<int(World&)>& body);

  const RankInfo& self() const { return self_; }
  int rank() const { return self_.rank; }
  int size() const { return self_.size; }
  bool leads() const { return self_.rank == 0; }

  // Prepares `sum` for tensors on `device`, and returns the name of what carries them.
  std::string connect(c10::Device device);
  void sum(const at::Tensor& tensor);  // see Communicator::sum

  // These pass through the store, so they are for occasional use.
  void barrier() { exchange("", 0); }
  std::string broadcast(std::string_view bytes) { return exchange(leads() ? bytes : "", 1).front(); }
  std::vector<std::string> all_gather(std::string_view bytes) { return exchange(bytes, size()); }
  std::vector<std::string> gather(std::string_view bytes) { return exchange(bytes, leads() ? size() : 0); }
  bool any(bool condition);

  // The first fact in which a rank differs from rank 0, in words; empty if there is none.
  std::string disagreement(const std::vector<Fact>& facts);

  // For the watchdog: this rank is getting on, or has passed a point that all ranks pass.
  void note_work();
  void note_milestone();

 private:
  struct Links;

  // Posts `bytes`, waits until every rank has posted, and returns those of the first `senders` ranks.
  std::vector<std::string> exchange(std::string_view bytes, int senders);
  void leave(double timeout, const FailureHandler& on_failure);

  RankInfo self_;
  std::unique_ptr<Links> links_;  // null in a world of size one
};

}  // namespace frcnn
