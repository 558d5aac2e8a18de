#pragma once

#include <filesystem>
#include <optional>
#include <stop_token>
#include <string>
#include <vector>

// `frcnn train` and `frcnn eval` inside your program. It needs C++20 and the standard library, and nothing
// else. Several threads may make these calls at once. Errors are thrown, with the messages of the commands.

namespace frcnn {

struct TrainingOptions {
  std::string config;  // a YAML file or a shipped config; with `resume`, by default the run's own
  std::vector<std::string> overrides;  // KEY=VALUE
  std::vector<std::string> data;       // Several datasets are joined.
  std::filesystem::path out;           // the run's folder; by default a new one under runs/
  bool resume = false;                 // Continues the run in `out`, or starts it if there is none.
  std::string device = "auto";         // auto, cpu, cuda or cuda:N
};

struct TrainingResult {
  bool is_finished = false;  // or else it was stopped, and can be resumed
  int steps = 0;
  std::filesystem::path last;  // the latest checkpoint; empty if it was stopped before its first step
  std::filesystem::path best;  // the model with the best validation AP; empty if there is none yet
  double best_ap = 0;          // from 0 to 1; of masks, for a model with those
};

// Once a stop is requested, it finishes the step, saves a checkpoint and returns.
TrainingResult train(const TrainingOptions& options, const std::stop_token& stop = {});

struct EvaluationOptions {
  std::string model;  // a checkpoint or a safetensors export, its URL or Hugging Face id, or coco
  std::vector<std::string> overrides;  // KEY=VALUE
  std::vector<std::string> data;       // by default what the model was trained on
  std::string split;                   // by default val, or the only one
  std::string device = "auto";
};

struct EvaluationResult {
  std::optional<double> ap, ap50;  // from 0 to 1; empty if the split has no objects
  std::string json;                // all that `frcnn eval --json` prints
};

// Returns nothing if it was stopped.
std::optional<EvaluationResult> evaluate(const EvaluationOptions& options, const std::stop_token& stop = {});

}  // namespace frcnn
