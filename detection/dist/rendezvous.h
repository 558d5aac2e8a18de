#pragma once

#include <torch/csrc/distributed/c10d/TCPStore.hpp>

#include "detection/dist/failure.h"

// Ranks find and watch each other through LibTorch's TCPStore. A call to it may wait without end: the
// watchdog sets the limit. What is ours here holds two promises that the store alone does not: a job on one
// machine listens on loopback only, and a rank that does not join is named.

namespace frcnn {

struct Rendezvous {
  c10::intrusive_ptr<c10d::TCPStore> server;  // on rank 0, unless the launcher has one
  c10::intrusive_ptr<c10d::Store> store;      // under a prefix that no earlier job or attempt has used
};

// Serves for as long as the object lives, at an address as for Socket::listen.
c10::intrusive_ptr<c10d::TCPStore> serve_store(const Address& address);

// Returns once every rank has arrived. If one is still missing after `timeout` seconds, rank 0 throws an
// error that names it, and the other ranks report a failure.
Rendezvous meet_ranks(const RankInfo& self, double timeout, const FailureHandler& on_failure);

// "`name`/0" to "`name`/`ranks` - 1".
std::vector<std::string> keys_of_ranks(const std::string& name, int ranks);

}  // namespace frcnn
