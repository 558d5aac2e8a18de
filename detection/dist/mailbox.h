#pragma once

#include <memory>

#include "detection/dist/communicator.h"
#include "detection/dist/store.h"

namespace frcnn {

// Passes bytes of any length between ranks, through the store.
class Mailbox {
 public:
  Mailbox(Store& store, const RankInfo& self) : store_(store), rank_(self.rank), size_(self.size) {}

  // Posts `message`, waits until every rank has posted its own, and returns those of the first `senders`
  // ranks.
  std::vector<std::string> exchange(std::string_view message, int senders);

 private:
  Store& store_;
  int rank_;
  int size_;
  int64_t round_ = 0;
  std::vector<std::string> previous_keys_;
};

// For float32 and float64 on the CPU, where there is no MPI. It is slow: every rank fetches every rank's
// tensor.
std::unique_ptr<Communicator> make_mailbox_communicator(Mailbox& mailbox, int ranks);

}  // namespace frcnn
