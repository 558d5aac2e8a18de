#pragma once

#include "data/dataset/dataset.h"
#include "data/loader/sampler.h"
#include "detection/dist/rank_info.h"
#include "detection/train/schedule.h"

namespace frcnn {

// A config with no `auto` left that the results depend on, and its dataset.
struct TrainingJob {
  Config config;
  Dataset dataset;

  const Split& train() const;
  const Split& val() const;
  Sampler sampler() const;

  // Changes with the classes, and with the images and boxes of either split.
  std::string data_fingerprint() const;
};

// Reads and announces the dataset, and makes the checks that could otherwise end the run midway.
// Each rank checks its own share of the validation images.
TrainingJob prepare_job(Config config, const RankInfo& self = {});

}  // namespace frcnn
