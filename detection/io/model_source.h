#pragma once

#include "detection/io/model_file.h"

namespace frcnn {

struct CocoWeights;

// What MODEL or model.weights names: a file, or if there is none of that name a URL, a Hugging Face id or
// the name of published weights: `coco` or `coco-masks`.
struct ModelSource {
  fs::path file;  // on this machine
  bool is_fetched = false;
  const CocoWeights* coco =
      nullptr;  // The file is that state dict of torchvision, which `read` makes a model of.
  mutable std::shared_ptr<Model> opened;  // by the check of a cached copy; the first `read` takes it

  // Downloads it unless it is cached. `role` begins the errors.
  static ModelSource find(const std::string& name, const char* role);

  bool holds_model() const;  // and not bare weights
  Model read() const;
};

}  // namespace frcnn
