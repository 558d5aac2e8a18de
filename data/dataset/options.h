#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

// The settings of the readers and the loader. detection/config/keys.cpp gives each its key and meaning.

namespace frcnn {

enum class DataFormat { kAuto, kCoco, kVoc, kYolo, kCvat, kLabelme, kCsv, kDota };

const char* format_name(DataFormat format);

enum class Crowds {
  kAuto,  // ignored, but for the masks that CVAT marks so
  kIgnored,
  kObjects,
};

enum class HoldoutBy {
  kAuto,    // kScene
  kSource,  // Tiles and augmented copies of one photo stay together.
  kName,    // Each file goes by itself.
  kScene,   // As kSource, and the frames of one video stay together too.
};

// What a class is in an image whose labels do not cover it: see Coverage.
enum class UnlabelledClasses { kUnknown, kAbsent };

struct DataOptions {
  std::string path;
  std::vector<std::string> more_paths;  // of datasets that are joined to it
  DataFormat format = DataFormat::kAuto;
  // A split's annotation file, image list or folder, relative to `path`; empty detects it.
  std::string train;
  std::string val;
  std::string test;
  std::string images;                         // The folder that file names are relative to; empty searches.
  std::vector<std::string> classes;           // The classes to use, in this order; empty takes the dataset's.
  std::map<std::string, std::string> rename;  // classes, before `classes` chooses among them
  bool voc_one_based = false;                 // Reads VOC corners as the devkit's 1-based inclusive pixels.
  std::string encoding;                       // of text files without a byte-order mark; empty for Unicode
  Crowds crowds = Crowds::kAuto;
  UnlabelledClasses unlabelled_classes = UnlabelledClasses::kUnknown;
  double holdout_share = 0.1;  // Of the training images, where there is no `val` split.
  int holdout_seed = 0;
  HoldoutBy holdout_by = HoldoutBy::kAuto;
  std::string holdout_of;  // The fingerprint of the split that training divided, if it did.
  double max_unreadable_share = 0.01;
  int workers = 0;  // 0 chooses by the number of cores.
  int prefetch = 4;

  std::vector<std::string> paths() const;
  void set_paths(const std::vector<std::string>& all);
  void validate() const;
};

enum class ShapeUse {
  kNone,   // They are only counted, and cost no memory.
  kShown,  // They are read, and the boxes are the same as without them.
  // A model learns them, which settles what is in doubt. The masks of one of CVAT's groups become one object,
  // and a polygon gives a rotated box.
  kNeeded,
};

// What the caller knows about the data, beyond the settings.
struct DataUse {
  bool is_of_a_run = false;  // A run has used the dataset at `path`, so a second one there leaves no doubt.
  bool needs_every_rename = true;  // Data other than a model's own may lack a class of `rename`.
  // The classes of the model that the data is read for: two that it tells apart stay apart.
  std::vector<std::string> model_classes;
  ShapeUse masks = ShapeUse::kNone;
  ShapeUse keypoints = ShapeUse::kNone;
  ShapeUse rotated = ShapeUse::kNone;
  std::vector<std::string> model_keypoints;  // for `order_keypoints`, unless it is empty

  bool reads_masks() const { return masks != ShapeUse::kNone || rotated == ShapeUse::kNeeded; }
};

// Whether the images are located and measured, or only the annotations are read.
enum class Images { kNeeded, kNotNeeded };

enum class SizeRounding { kNearest, kFloor };

enum class Resampling {
  kBilinear,     // from the four nearest pixels, as OpenCV and torchvision's detectors resize
  kAntialiased,  // see data/images/antialias.h
};

// How an image becomes the network's input, in training and ever after.
struct InputOptions {
  int short_side = 800;
  int max_side = 1333;
  SizeRounding rounding = SizeRounding::kNearest;
  Resampling resampling = Resampling::kBilinear;
  int bit_depth = 0;  // The bits in use in 16-bit files; 0 has training measure them.
  std::vector<double> mean = {0.485, 0.456, 0.406};
  std::vector<double> std = {0.229, 0.224, 0.225};
  int tile = 0;  // in pixels of the source; 0 takes images whole
  double tile_overlap = 0.25;

  void validate() const;
};

constexpr int kByLength =
    -1;  // A config's `auto`, which training has yet to replace to suit the length of the run.

// The largest change of each, in either direction.
struct ColorJitterOptions {
  double brightness = 0;  // or kByLength, as are the next two
  double contrast = 0;
  double saturation = 0;
  double hue = 0;  // in turns
};

struct AugmentOptions {
  std::vector<double> scales = {1.0};  // Each step multiplies the input size by one of these.
  double horizontal_flip = 0.5;
  double vertical_flip = 0;
  double quarter_turns = 0;  // the chance of a turn by 90, 180 or 270 degrees
  double rotation = 0;       // the chance of a turn by any angle up to `max_degrees`
  double max_degrees = 45;
  std::vector<double> zoom = {1.0, 1.0};  // the least and the most
  bool zoom_is_auto = false;              // Training has yet to replace `zoom`.
  double crop = 1;                        // the least share of each side that is kept
  double mosaic = 0;                      // or kByLength
  double copy_paste = 0;                  // or kByLength
  double plain_share = 0;                 // of the run, at its end, that has none of those four
  double min_visible = 0.25;              // A box of which less is left becomes a region to ignore.
  ColorJitterOptions color;
  double repeat_below = 0;  // the threshold of repeat-factor sampling, as a share of the images

  void validate() const;
};

// The maps that carry anchors, each of twice the stride of the one before.
struct MapLevels {
  int first = 2;  // The finest map has stride 2^first.
  int count = 5;
  int pooled = 4;  // ROIs are pooled from this many; the others serve the RPN alone.
};

struct AnchorOptions {
  std::vector<double> sizes = {32, 64, 128, 256, 512};
  std::vector<double> ratios = {0.5, 1, 2};  // height over width
  bool rounded = false;    // torchvision's whole-pixel corners, and strides of canvas size // map size
  bool fits_data = false;  // Training has yet to replace `sizes`.

  int shapes_per_cell(MapLevels levels) const {
    return static_cast<int>(sizes.size() * ratios.size()) / levels.count;
  }
  void validate(MapLevels levels) const;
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
