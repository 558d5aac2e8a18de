#include "apps/bench.h"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "apps/commands.h"
#include "apps/process.h"
#include "common/require.h"
#include "detection/device/scoped_settings.h"
#include "detection/io/pretrained.h"

namespace frcnn {
namespace {

using Row = nlohmann::ordered_json;

Row run_job(const std::string& job, BenchSetup setup, const std::vector<int>& batches) {
  if (job == "ops") return bench_ops(setup.context.device(), batches);
  if (job == "convnext") return bench_convnext(setup.context.device(), batches);
  Row rows = Row::array();
  for (const int batch : batches) {
    if (job == "infer") {
      BenchSetup eager = setup;
      eager.config.test.cuda_graphs = false;
      rows.push_back(bench_infer(eager, batch));
      if (setup.config.test.cuda_graphs && setup.context.device().is_cuda())
        rows.push_back(bench_infer(setup, batch));
      continue;
    }
    setup.config.train.batch_size = batch;
    setup.config.validate();
    if (job == "loader") {
      rows.push_back(bench_loader(setup));
    } else if (job == "targets") {
      for (const bool in_workers : {true, false}) rows.push_back(bench_train_from_files(setup, in_workers));
    } else {
      rows.push_back(setup.config.data.path.empty() ? bench_train(setup) : bench_train_from_files(setup));
    }
  }
  return rows;
}

void print_rows(const Row& rows) {
  for (const Row& row : rows) {
    std::string line = row["job"];
    for (const auto& [name, value] : row.items()) {
      if (name != "job" && name != "kernels")
        line += fmt::format("  {} {}", name, value.is_string() ? value.get<std::string>() : value.dump());
    }
    fmt::print("{}\n", line);
    for (const Row& kernel : row.value("kernels", Row::array()))
      fmt::print("{:10.1f} us  {:.100}\n", kernel["us"].get<double>(), kernel["name"].get<std::string>());
  }
}

}  // namespace

int bench_command(Arguments& arguments) {
  std::string job;
  std::vector<std::string> words;
  std::vector<int> batches;
  std::string data;
  std::string device = "auto";
  bool lists_kernels = false;
  bool json = false;
  arguments.required("JOB", job, "train, infer, ops, convnext, loader or targets");
  arguments.optional("CONFIG", words, "A config, by default torchvision_r50_fpn, and KEY=VALUE overrides");
  arguments.optional("--batch", batches, "Batch sizes; by default 2 and 8, or 1 for infer");
  arguments.optional(
      "--data", data,
      "The dataset for loader and targets; given to train, it feeds the step through the loader");
  arguments.optional("--device", device, kDeviceHelp);
  arguments.flag("--kernels", lists_kernels, "For train and infer on a GPU: list where its time goes");
  arguments.flag("--json", json, "Print the rows as JSON");
  arguments.parse();
  if (job != "train" && job != "infer" && job != "ops" && job != "convnext" && job != "loader" &&
      job != "targets") {
    throw InputError("the job is '{}', but must be train, infer, ops, convnext, loader or targets", job);
  }
  if (batches.empty()) batches = job == "infer" ? std::vector{1} : std::vector{2, 8};
  for (const int batch : batches) require_between("--batch", batch, 1, 4096);

  const bool names_config = !words.empty() && words.front().find('=') == std::string::npos;
  const std::vector<std::string> overrides(words.begin() + (names_config ? 1 : 0), words.end());
  Config config =
      load_config_for_weights(names_config ? words.front() : "torchvision_r50_fpn", overrides).config;
  const bool loads_weights =
      config.model.weights != "none" && std::ranges::any_of(overrides, [](const std::string& word) {
        return word.starts_with("model.weights=");
      });
  if (arguments.given("--data")) config.data.set_paths({data});
  if (job == "infer") prefer_huge_pages();
  tune_process();
  const DeviceContext context = job == "loader" ? DeviceContext(device) : check_device(device);
  const CudnnSettings cudnn(config,
                            /*steps_per_canvas=*/0);  // as in a short run, unless gpu.autotune says otherwise
  const Row rows = run_job(job, {config, context, loads_weights, lists_kernels}, batches);
  json ? print_json(rows) : print_rows(rows);
  return 0;
}

}  // namespace frcnn
