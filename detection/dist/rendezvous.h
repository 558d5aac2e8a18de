#pragma once

#include <optional>

#include "detection/dist/store.h"

namespace frcnn {

struct Rendezvous {
  std::optional<Store> server;  // on rank 0, unless the launcher has one
  Store store;                  // under a prefix that no earlier job or attempt has used
};

// "rank 0" or "the launcher".
std::string store_owner(const RankInfo& self);

// Returns once every rank has arrived. If one is still missing after `timeout` seconds, rank 0 throws an
// error that names it, and the other ranks end.
Rendezvous meet_ranks(RankInfo self, double timeout);

}  // namespace frcnn
