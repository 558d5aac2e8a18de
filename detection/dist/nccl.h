#pragma once

#include <functional>
#include <memory>
#include <string>

#include "detection/dist/communicator.h"
#include "detection/dist/rank_info.h"

namespace frcnn {

// Sets those of NCCL's environment variables that the user has not, so call it before any thread starts.
// `share_gpu` lets the ranks of a machine use the same GPU.
void configure_nccl(const RankInfo& self, bool share_gpu);

// Makes `gpu` the current device. `broadcast` returns rank 0's argument on every rank.
std::unique_ptr<Communicator> make_nccl_communicator(
    const RankInfo& self, int gpu, const std::function<std::string(const std::string&)>& broadcast);

}  // namespace frcnn
