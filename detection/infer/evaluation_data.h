#pragma once

#include "detection/io/model_file.h"

namespace frcnn {

// The data options that a model was trained with, pointed at `paths`. What described the layout of another
// dataset is left out.
DataOptions data_options_at(const DataOptions& trained, const std::vector<std::string>& paths);

// The dataset of the model's config, with the model's labels, and with `split` (by default `val`, or the only
// one) as its one split. If training held `val` out of this very data, the same part is held out again.
Dataset load_evaluation_data(const Model& model, const std::string& split);

}  // namespace frcnn
