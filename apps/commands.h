#pragma once

#include "apps/arguments.h"
#include "common/error.h"
#include "common/files.h"
#include "common/text.h"
#include "detection/device/context.h"

namespace frcnn {

constexpr const char* kModelHelp =
    "A checkpoint or a safetensors export, its URL or Hugging Face id, coco or coco-masks";
constexpr const char* kDeviceHelp = "auto, cpu, cuda or cuda:N";
constexpr const char* kOutcomeScoreHelp =
    "The score from which precision, recall, counts and errors are taken; by default that of the best F1";
constexpr const char* kDataHelp =
    "A dataset folder, a COCO JSON file or a YOLO data.yaml; several --data are joined";

inline void print_json(const nlohmann::ordered_json& value) { fmt::print("{}\n", json_text(value)); }

inline void flush_output() {
  if (std::fflush(stdout) != 0 || std::ferror(stdout) != 0)
    throw RunError("standard output cannot be written");
}

// An existing path wins over KEY=VALUE.
inline bool is_override(const std::string& word) {
  std::error_code ignored;
  return word.find('=') != std::string::npos && !fs::exists(word, ignored);
}

// Parses the name. On a GPU it runs the check of values, unless that has been passed before.
DeviceContext check_device(const std::string& name);

// The whole program: it runs the command that `words` name, prints any error and returns the exit status.
int run_program(const std::vector<std::string>& words);

// Each declares its arguments, parses them, does its work and returns the exit status.
int train_command(Arguments& arguments);
int eval_command(Arguments& arguments);
int score_command(Arguments& arguments);
int compare_command(Arguments& arguments);
int predict_command(Arguments& arguments);
int info_command(Arguments& arguments);
int export_command(Arguments& arguments);
int import_command(Arguments& arguments);
int check_command(Arguments& arguments);
int synth_command(Arguments& arguments);
int config_command(Arguments& arguments);
int doctor_command(Arguments& arguments);
int bench_command(Arguments& arguments);

}  // namespace frcnn
