#include "detection/train/run_state.h"

#include <algorithm>
#include <array>

#include "common/error.h"
#include "common/log.h"
#include "common/text.h"

namespace frcnn {
namespace {

// These leave the meaning of the saved state alone. Changes to the data are caught by its fingerprint.
constexpr std::array kFreeKeyPrefixes{"data.",
                                      "dist.",
                                      "gpu.",
                                      "cpu.",
                                      "train.steps",
                                      "train.epochs",
                                      "train.minutes",
                                      "train.accumulate",
                                      "train.precision",
                                      "train.deterministic",
                                      "train.cuda_graphs",
                                      "train.validate_every",
                                      "train.checkpoint_every",
                                      "train.log_every",
                                      "train.patience",
                                      "train.validation_loss_images",
                                      "test.cuda_graphs"};

const std::string& text_of(const TensorFile& state, const std::string& name) {
  const auto found = state.metadata.find(name);
  if (found == state.metadata.end()) {
    throw InputError("it has no training state ('{}' is missing); start a new run from it with model.weights",
                     name);
  }
  return found->second;
}

double number_of(const TensorFile& state, const std::string& name) {
  const std::optional<double> number = parse_double(text_of(state, name));
  if (!number || !(*number >= 0 && *number <= 2e9))
    throw InputError("its training state has a damaged '{}'", name);
  return *number;
}

}  // namespace

void RunState::save(TensorFile& state) const {
  state.metadata["step"] = std::to_string(done);
  state.metadata["validated_at"] = std::to_string(validated_at);
  state.metadata["best_at"] = std::to_string(best_at);
  state.metadata["best_ap"] = fmt::format("{}", best_ap);
  state.metadata["best_ap50"] = fmt::format("{}", best_ap50);
  state.metadata["stale_validations"] = std::to_string(stale_validations);
  if (start_ap) state.metadata["start_ap"] = fmt::format("{}", *start_ap);
  state.metadata["data_fingerprint"] = data_fingerprint;
  if (shipped_config) state.metadata["shipped_config"] = *shipped_config + "\n";
}

RunState RunState::load(const TensorFile& state) {
  return {.done = static_cast<int>(number_of(state, "step")),
          .validated_at = static_cast<int>(number_of(state, "validated_at")),
          .best_at = static_cast<int>(number_of(state, "best_at")),
          .best_ap = number_of(state, "best_ap"),
          .best_ap50 = number_of(state, "best_ap50"),
          .stale_validations = static_cast<int>(number_of(state, "stale_validations")),
          .start_ap = state.metadata.contains("start_ap") ? std::optional(number_of(state, "start_ap"))
                                                          : std::nullopt,
          .data_fingerprint = text_of(state, "data_fingerprint"),
          .shipped_config = state.metadata.contains("shipped_config")
                                ? std::optional(text_of(state, "shipped_config"))
                                : std::nullopt};
}

void check_resumable(const Checkpoint& checkpoint, const fs::path& file, const TrainingJob& job) {
  const Config& saved = checkpoint.model.config;
  const bool same_classes = std::ranges::equal(checkpoint.model.classes, job.dataset.classes, {},
                                               &ClassInfo::name, &ClassInfo::name);
  if (!same_classes || RunState::load(checkpoint.state).data_fingerprint != job.data_fingerprint()) {
    throw InputError(
        "the {} of the dataset {}, as this version reads it, are not those that the run began with ({})\n"
        "To go on from its weights, start a run with another --out and model.weights={}",
        !same_classes                                  ? "classes"
        : saved.model.keypoints || saved.model.rotated ? "images, boxes or shapes"
        : saved.model.masks                            ? "images, boxes or masks"
                                                       : "images or boxes",
        join(job.config.data.paths(), " with "), join(saved.data.paths(), " with "), file.string());
  }
  const std::vector<KeyValue> before = list_keys(saved);
  const std::vector<KeyValue> now = list_keys(job.config);
  std::vector<std::string> refused;
  for (size_t index = 0; index < now.size(); ++index) {
    if (before[index].value == now[index].value) continue;
    const std::string change =
        fmt::format("{} was {} and is now {}", now[index].key, before[index].value, now[index].value);
    if (std::ranges::any_of(kFreeKeyPrefixes,
                            [&](const char* prefix) { return now[index].key.starts_with(prefix); })) {
      log_info("{}", change);
    } else {
      refused.push_back(change);
    }
  }
  if (!refused.empty()) {
    throw InputError("{}\nResume with the run's own config.yaml, or choose another --out.",
                     join(refused, "; "));
  }
}

}  // namespace frcnn
