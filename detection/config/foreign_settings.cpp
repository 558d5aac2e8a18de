#include "detection/config/foreign_settings.h"

#include <algorithm>
#include <map>
#include <vector>

#include "common/text.h"
#include "detection/config/config.h"

namespace frcnn {
namespace {

// The words of Ultralytics, torchvision's references and detectron2. Each of ours is followed by the value.
const std::map<std::string, std::vector<std::string>>& synonyms() {
  static const std::vector<std::string> size{"input.short_side=", "input.max_side="};
  static const std::map<std::string, std::vector<std::string>> table{
      {"imgsz", size},
      {"img", size},
      {"img_size", size},
      {"image_size", size},
      {"batch", {"train.batch_size="}},
      {"solver.ims_per_batch", {"train.batch_size="}},
      {"epoch", {"train.epochs="}},
      {"solver.max_iter", {"train.steps="}},
      {"lr0", {"train.lr="}},
      {"learning_rate", {"train.lr="}},
      {"solver.base_lr", {"train.lr="}},
      {"fliplr", {"augment.horizontal_flip="}},
      {"flipud", {"augment.vertical_flip="}},
      {"conf", {"test.min_score="}},
      {"iou", {"test.nms_iou="}},
      {"max_det", {"test.max_detections="}},
      {"num_workers", {"data.workers="}},
      {"data", {"--data "}},
      {"data_path", {"--data "}},
      {"device", {"--device "}},
      {"gpus", {"--gpus "}},
      {"num_gpus", {"--gpus "}},
      {"split", {"--split "}},
      {"project", {"--out "}},
      {"name", {"--out "}},
      {"out", {"--out "}},
      {"output_dir", {"--out "}},
  };
  return table;
}

std::vector<std::string> keys_ending_in(const std::string& name) {
  std::vector<std::string> keys;
  for (const KeyValue& entry : list_keys({})) {
    if (entry.key == name || entry.key.ends_with("." + name)) keys.push_back(entry.key + "=");
  }
  return keys;
}

}  // namespace

std::string our_spelling(const std::string& name, const std::string& value) {
  std::string plain = lower_case(name);
  std::ranges::replace(plain, '-', '_');
  const bool is_synonym = synonyms().contains(plain);
  std::vector<std::string> words = is_synonym ? synonyms().at(plain) : keys_ending_in(plain);
  for (std::string& word : words) word += value;
  return join(words, is_synonym ? " " : " or ");
}

}  // namespace frcnn
