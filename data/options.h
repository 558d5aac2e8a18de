#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

// The settings of the readers and the loader. detection/config/keys.cpp gives each its key and meaning.

namespace frcnn {

enum class DataFormat { kAuto, kCoco, kVoc, kYolo, kCvat };

struct DataOptions {
  std::string path;
  DataFormat format = DataFormat::kAuto;
  // A split's annotation file, image list or folder, relative to `path`; empty detects it.
  std::string train;
  std::string val;
  std::string test;
  std::string images;                // The folder that file names are relative to; empty searches.
  std::vector<std::string> classes;  // The classes to use, in this order; empty takes the dataset's.
  bool voc_one_based = false;        // Reads VOC corners as the devkit's 1-based inclusive pixels.
  double holdout_share = 0.1;        // Of the training images, where there is no `val` split.
  int holdout_seed = 0;
  std::string holdout_of;  // The fingerprint of the split that training divided, if it did.
  double max_unreadable_share = 0.01;
  int workers = 0;  // 0 chooses by the number of cores.
  int prefetch = 4;

  void validate() const;
};

enum class SizeRounding { kNearest, kFloor };

// How an image becomes the network's input, in training and ever after.
struct InputOptions {
  int short_side = 800;
  int max_side = 1333;
  SizeRounding rounding = SizeRounding::kNearest;
  int bit_depth = 0;  // The bits in use in 16-bit files; 0 has training measure them.
  std::vector<double> mean = {0.485, 0.456, 0.406};
  std::vector<double> std = {0.229, 0.224, 0.225};

  void validate() const;
};

struct AugmentOptions {
  std::vector<double> scales = {1.0};  // Each step multiplies the input size by one of these.
  double horizontal_flip = 0.5;
  double vertical_flip = 0;

  void validate() const;
};

struct AnchorOptions {
  std::vector<double> sizes = {32, 64, 128, 256, 512};  // one for each level
  std::vector<double> ratios = {0.5, 1, 2};             // height over width
  bool rounded = false;  // torchvision's whole-pixel corners, and strides of canvas size // map size

  void validate() const;
};

struct AnchorSamplerOptions {
  float background_below = 0.3F;
  float foreground_from = 0.7F;  // An IoU between the two is ignored.
  int samples = 256;
  float positive_share = 0.5F;

  void validate() const;
};

enum class ClassWeighting { kNone, kInverseFrequency, kEffectiveNumber };

struct ClassWeightOptions {
  ClassWeighting scheme = ClassWeighting::kNone;
  double beta = 0.999;                    // of the effective number (1 - beta^n) / (1 - beta)
  std::map<std::string, double> by_name;  // factors on top of the scheme

  void validate() const;
};

}  // namespace frcnn
