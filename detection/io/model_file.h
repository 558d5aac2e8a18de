#pragma once

#include "data/dataset/dataset.h"
#include "detection/config/config.h"
#include "detection/io/safetensors.h"

namespace frcnn {

constexpr const char* kLastFile = "last.safetensors";  // in a run's folder
constexpr const char* kBestFile = "best.safetensors";

// Where a model stands in the run that made it.
struct Standing {
  int step = 0;
  std::optional<double> best_ap;  // of the validations up to then
};

// All that inference needs.
struct Model {
  Config config;
  std::vector<ClassInfo> classes;
  double min_score = 0.5;  // `predict`'s default threshold
  TensorMap weights;       // float32: exactly the names and shapes of `list_tensors`
  // An imported state dict's `num_batches_tracked` entries. Only the export to torchvision reads them.
  std::map<std::string, int64_t> batch_counters;
  std::optional<Standing> standing;
  std::string written_by;  // the version of frcnn that wrote its file; empty if the file does not say
};

// A checkpoint, or with no `state` an export. The state is the trainer's own: its tensors and metadata lie in
// the file under the prefix "train/", which the names here leave out.
struct Checkpoint {
  Model model;
  TensorFile state;
};

// InputError naming the file if it is truncated, damaged, foreign, from a newer version, at odds with its
// own config, or holds NaN or infinity. For a run's file the message also says which of the run's files is
// whole.
Checkpoint read_checkpoint(const fs::path& path, bool with_state_tensors = true);
Model read_model(const fs::path& path);  // leaves the training state on the disk

bool holds_model(const fs::path& path);  // and not bare weights; by its header
bool holds_whole_model(const fs::path& path);

void write_checkpoint(const fs::path& path, const Checkpoint& checkpoint);  // atomic
void write_model(const fs::path& path, const Model& model);                 // likewise, with no state

// As `write_model`, with `export_metadata`.
void write_export(const fs::path& path, const Model& model);

// Writes a model file anew if its config has a URL with credentials.
void remove_credentials(const fs::path& path);

// Whether the metadata is that of a model file, of whatever version.
bool is_model_file(const TensorFile& file);
bool has_training_state(const TensorFile& file);
std::string writer_of(const TensorFile& file);  // see Model::written_by

// What a model file says besides its tensors.
std::map<std::string, std::string> model_metadata(const Model& model);

// The same for a file that leaves the trainer's machine: without its paths, and the settings of training.
std::map<std::string, std::string> export_metadata(const Model& model);

}  // namespace frcnn
