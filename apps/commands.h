#pragma once

#include "apps/arguments.h"

namespace frcnn {

constexpr const char* kDeviceHelp = "auto, cpu, cuda or cuda:N";

// Each declares its arguments, parses them, does its work and returns the exit status.
[[gnu::weak]] int train_command(Arguments& arguments);
[[gnu::weak]] int eval_command(Arguments& arguments);
[[gnu::weak]] int score_command(Arguments& arguments);
[[gnu::weak]] int predict_command(Arguments& arguments);
[[gnu::weak]] int export_command(Arguments& arguments);
[[gnu::weak]] int import_command(Arguments& arguments);
[[gnu::weak]] int check_command(Arguments& arguments);
[[gnu::weak]] int synth_command(Arguments& arguments);
[[gnu::weak]] int config_command(Arguments& arguments);
[[gnu::weak]] int bench_command(Arguments& arguments);

}  // namespace frcnn
