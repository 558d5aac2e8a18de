#pragma once

#include <string>
#include <vector>

#include "detection/network/options.h"
#include "ops/update_rule.h"

// keys.cpp gives each field its key and meaning. A default here is what a config that omits the key gets, so
// changing one changes the meaning of saved configs: recipes belong in configs/.

namespace frcnn {

enum class Precision { kAuto, kFp32, kBf16, kFp16, kFast };
enum class Decay { kCosine, kStep, kConstant, kLinear };
enum class LossDivisor { kFixed, kSampled };
enum class Compression { kNone, kBf16 };
enum class MaskPasting { kExact, kRounded };
enum class KeypointDecoding { kMean, kBicubic };
enum class CascadeScores { kLogits, kProbabilities };
enum class When { kAuto, kAlways, kNever };

constexpr int kAuto = -1;  // for the numbers of which 0 is a value

struct LossOptions {
  BoxLoss box = BoxLoss::kL1;
  float box_weight = 1;
  float quality = 0;
  LossDivisor divisor = LossDivisor::kFixed;
  ClassWeightOptions class_weights;
};

struct TrainOptions {
  int epochs = 12;
  double minutes = 0;  // Overrides `epochs` unless 0; a run replaces it by `steps`.
  int steps = 0;       // Overrides both unless 0.
  int batch_size = 8;
  int accumulate = 1;  // or kAuto
  int seed = 0;
  OptimizerKind optimizer = OptimizerKind::kAdamW;
  double lr = kAuto;
  double pretrained_lr_factor = 1;  // or kAuto
  double backbone_lr_factor = 1;
  double momentum = 0.9;
  double weight_decay = kAuto;
  bool decay_norms_and_biases = false;
  double clip_norm = 0;
  int warmup_steps = 500;
  Decay decay = Decay::kCosine;
  std::vector<double> decay_at = {2.0 / 3, 11.0 / 12};
  double decay_share = 0.4;
  double ema = 0;  // or kAuto
  Precision precision = Precision::kAuto;
  bool deterministic = false;
  bool cuda_graphs = true;
  int validate_every = 0;    // in steps; 0 is `auto`
  int checkpoint_every = 0;  // in steps; 0 is `auto`
  int log_every = 20;
  int patience = 0;  // in validations; 0 never stops early
  int validation_loss_images = 64;
  AnchorSamplerOptions anchors;
  ProposalOptions proposals = {.top_per_level = 2000};
  RoiSamplerOptions rois;

  bool awaits_timing() const { return minutes > 0 && steps == 0; }
  void validate() const;
};

struct TestOptions {
  Precision precision = Precision::kAuto;
  bool cuda_graphs = true;
  ProposalOptions proposals;
  DetectionOptions detections;
  bool nms_across_classes = false;
  std::vector<std::string> classes;  // that are detected; empty for all
  MaskPasting mask_pasting = MaskPasting::kExact;
  KeypointDecoding keypoint_decoding = KeypointDecoding::kMean;
  CascadeScores cascade_scores = CascadeScores::kLogits;
};

struct DistOptions {
  double timeout = 120;        // in seconds, for a rank to join or to give a sign of life
  double stall_timeout = 900;  // in seconds, for a job whose ranks all live but get nowhere
  double bucket_megabytes = 25;
  Compression compression = Compression::kNone;
};

// The fast paths of a GPU, beside its graphs. Each changes the rounding at most.
struct GpuOptions {
  bool fused_convolutions = true;
  bool blocked_stem = true;
  bool fused_convnext = true;
  When autotune = When::kAuto;
};

struct CpuOptions {
  When winograd = When::kAuto;
};

// A value for every key, and nothing else.
struct Config {
  ModelOptions model;
  InputOptions input;
  DataOptions data;
  AugmentOptions augment;
  LossOptions loss;
  TrainOptions train;
  TestOptions test;
  DistOptions dist;
  GpuOptions gpu;
  CpuOptions cpu;

  void validate() const;
};

// `name_or_path` is a YAML file or a shipped config. Its `base:` chain is read first, and `overrides`
// (KEY=VALUE) last. The result is validated.
Config load_config(const std::string& name_or_path, const std::vector<std::string>& overrides = {});

// Reads what `to_yaml` wrote. `origin` names the source in errors.
Config parse_config(const std::string& yaml, const std::string& origin);

// Applies KEY=VALUE pairs and validates the result.
void apply_overrides(Config& config, const std::vector<std::string>& overrides);

// Every key with its value.
std::string to_yaml(const Config& config);

struct KeyValue {
  std::string key;
  std::string value;  // as YAML
  std::string meaning;
  std::string choices;  // empty unless the value is one of a few words
};
std::vector<KeyValue> list_keys(const Config& config);

std::vector<std::string> shipped_config_names();

}  // namespace frcnn
