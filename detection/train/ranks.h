#pragma once

#include <optional>

#include "detection/dist/world.h"
#include "detection/eval/evaluation.h"
#include "detection/model/detector.h"

// What training and evaluation need in order to run on several ranks.

namespace frcnn {

struct RankRequest {
  std::string device = "auto";
  int gpus = 0;  // The ranks to start on this machine; 0 takes whatever a launcher has started.
};

constexpr const char* kGpusHelp = "Run as this many processes on this machine, one for each GPU";

// Runs `body` on each rank of the job, with the name of that rank's device, and returns the exit status. A
// process that starts ranks only supervises them.
int run_on_ranks(const RankRequest& request, const DistOptions& options,
                 const std::function<int(World&, const std::string& device)>& body);

// InputError on every rank if one differs from rank 0. Paths and worker counts may differ.
void require_agreement(World& world, const std::vector<Fact>& facts);
std::vector<Fact> config_facts(const Config& config);
Fact weights_fact(const TensorMap& weights);

// Runs `work`, which returns whether it got to its end, and returns whether it did on every rank. A rank's
// error counts as a no for the others, and is thrown only then, so that they can still act together.
bool all_finish(World& world, const std::function<bool()>& work);

// Rank r of n detects in the images r, r + n, and so on. Rank 0 gets the detections of all images, and the
// others an empty list. All get nothing if one of them has failed, or `keep_going` has stopped it.
std::optional<SplitDetections> detect_on_ranks(World& world, const Detector& detector, const Split& split,
                                               const InputOptions& input,
                                               const std::function<bool()>& keep_going);

}  // namespace frcnn
