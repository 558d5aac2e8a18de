#include "apps/commands.h"
#include "common/log.h"
#include "common/url.h"
#include "data/dataset/classes.h"
#include "data/dataset/splits.h"
#include "detection/config/limits.h"
#include "detection/device/device.h"
#include "detection/device/runtime.h"
#include "detection/dist/muted_log.h"
#include "detection/eval/evaluation.h"
#include "detection/infer/detect_split.h"
#include "detection/infer/evaluation_data.h"
#include "detection/io/model_source.h"
#include "detection/io/outputs.h"
#include "detection/report/html_report.h"

namespace frcnn {
namespace {

struct EvalRequest {
  std::string model_file;
  std::string split_name;
  std::string results_file;
  std::string report_file;
  bool json = false;
  Outputs outputs;
};

void report(const EvalRequest& request, const Model& model, const Dataset& dataset,
            const SplitDetections& detections) {
  const Split& split = dataset.splits.front();
  const Evaluation evaluation =
      evaluate(split, dataset.classes, detections, detection_limit(model.config, split));
  if (!request.results_file.empty()) {
    write_results(request.results_file, split, classes_of(dataset, split), detections);
  }
  if (!request.report_file.empty()) {
    write_report(request.report_file,
                 {.title = fmt::format("{} on {}", without_credentials(request.model_file), split.name),
                  .split = split,
                  .classes = dataset.classes,
                  .detections = detections,
                  .evaluation = evaluation,
                  .bit_depth = model.config.input.bit_depth});
  }
  fmt::print("{}\n", request.json ? to_json(evaluation) : to_table(evaluation));
}

void evaluate_on_rank(const EvalRequest& request, const Model& model, World& world,
                      const std::string& device) {
  const MutedLog muted(!world.leads());
  if (world.leads()) request.outputs.check();
  const Detector detector(model, device);
  const Dataset dataset = load_evaluation_data(model, request.split_name);
  request.outputs.spare(dataset);
  const Split& split = dataset.splits.front();
  if (world.size() > 1) {
    require_agreement(world,
                      {{"the dataset's fingerprint", fingerprint(split)}, weights_fact(model.weights)});
    require_agreement(world, config_facts(model.config));
  }

  if (const std::string low =
          describe_low_limits(model.config, measure_density({&split}, model.config.input));
      !low.empty())
    log_warning("{}", low);
  log_info("evaluating on the {} images of {}", split.images.size(), split.name);
  const std::optional<SplitDetections> detections = detect_split(world, detector, split, [] { return true; });
  if (detections && world.leads()) report(request, model, dataset, *detections);
}

}  // namespace

int eval_command(Arguments& arguments) {
  EvalRequest request;
  RankRequest ranks;
  std::vector<std::string> overrides;
  std::vector<std::string> data;
  arguments.required("MODEL", request.model_file, kModelHelp);
  arguments.optional("KEY=VALUE", overrides,
                     "Overrides of the model's config, such as test.max_detections=300");
  arguments.repeated("--data", data,
                     "The dataset, or several to join; by default those that the model was trained on");
  arguments.optional("--split", request.split_name, "By default val, or the only split");
  arguments.optional("--save-results", request.results_file,
                     "Write the detections to this file as COCO results");
  arguments.optional("--report", request.report_file, "Write an HTML report to this file");
  arguments.optional("--device", ranks.device, kDeviceHelp);
  arguments.optional("--gpus", ranks.gpus, kGpusHelp);
  arguments.flag("--json", request.json, "Print the metrics as JSON");
  arguments.parse();

  request.outputs.add("--save-results", request.results_file, OutputKind::kResults);
  request.outputs.add("--report", request.report_file, OutputKind::kReport);
  const ModelSource source = ModelSource::find(request.model_file, "MODEL");
  request.outputs.spare(source.file);
  Model model = source.read();
  model.config.data.is_of_a_run = true;
  if (arguments.given("--data")) model.config.data = data_options_at(model.config.data, data);
  apply_overrides(model.config, overrides);
  prefer_huge_pages();
  return run_on_ranks(ranks, model.config.dist, [&](World& world, const std::string& device) {
    check_device(device);
    explain_lack_of_memory(kInferenceRemedy, [&] { evaluate_on_rank(request, model, world, device); });
    return 0;
  });
}

}  // namespace frcnn
