#pragma once

#include "data/dataset/dataset.h"
#include "data/loader/sampler.h"
#include "detection/config/recipe.h"
#include "detection/dist/rank_info.h"
#include "detection/io/model_file.h"
#include "detection/train/schedule.h"

namespace frcnn {

// What a run has made of its Recipe: the dataset, and a config with no `auto` left that the results depend
// on.
struct TrainingJob {
  Config config;
  Dataset dataset;

  const Split& train() const;
  const Split& val() const;
  Sampler sampler() const;
  Schedule schedule() const { return {config.train, sampler().steps_per_epoch()}; }
  void settle_length();  // see `suit_length`

  // Changes with the classes, and with the images, boxes and shapes in use of either split.
  std::string data_fingerprint() const;
};

// Reads and announces the dataset, and makes the checks that could otherwise end the run midway.
// Each rank checks its own share of the validation images. A run that is `resumed` keeps what it chose
// when it began.
TrainingJob prepare_job(const Recipe& recipe, const RankInfo& self = {}, const Model* resumed = nullptr);

}  // namespace frcnn
