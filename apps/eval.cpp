#include "apps/commands.h"
#include "common/log.h"
#include "data/load_dataset.h"
#include "detection/eval/evaluation.h"
#include "detection/model/detect_split.h"
#include "detection/model/evaluation_data.h"
#include "detection/model/runtime.h"
#include "detection/report/html_report.h"

namespace frcnn {

int eval_command(Arguments& arguments) {
  std::string model_file;
  std::vector<std::string> overrides;
  std::string data;
  std::string split_name;
  std::string results_file;
  std::string report_file;
  std::string device = "auto";
  bool json = false;
  arguments.required("MODEL", model_file, "A checkpoint or a safetensors export");
  arguments.optional("KEY=VALUE", overrides,
                     "Overrides of the model's config, such as test.max_detections=300");
  arguments.optional("--data", data, "The dataset; by default the one that the model was trained on");
  arguments.optional("--split", split_name, "By default val, or the only split");
  arguments.optional("--save-results", results_file, "Write the detections to this file as COCO results");
  arguments.optional("--report", report_file, "Write an HTML report to this file");
  arguments.optional("--device", device, kDeviceHelp);
  arguments.flag("--json", json, "Print the metrics as JSON");
  arguments.parse();

  Model model = read_model(model_file);
  for (const std::string& output : {results_file, report_file}) {
    if (!output.empty()) check_output_file(output, model_file);
  }
  if (arguments.given("--data")) model.config.data = data_options_at(model.config.data, data);
  apply_overrides(model.config, overrides);
  tune_process();
  const Detector detector(model, device);
  const Dataset dataset = load_evaluation_data(model, split_name);
  const Split& split = dataset.splits.front();

  log_info("evaluating on the {} images of {}", split.images.size(), split.name);
  const int bit_depth = model.config.input.bit_depth;
  const SplitDetections detections = detect_split(detector, split, bit_depth);
  const Evaluation evaluation =
      evaluate(split, dataset.classes, detections, model.config.test.detections.max_detections);
  if (!results_file.empty()) write_results(results_file, split, classes_of(dataset, split), detections);
  if (!report_file.empty()) {
    write_report(report_file, {.title = fmt::format("{} on {}", model_file, split.name),
                               .split = split,
                               .classes = dataset.classes,
                               .detections = detections,
                               .evaluation = evaluation,
                               .bit_depth = bit_depth});
  }
  fmt::print("{}\n", json ? to_json(evaluation) : to_table(evaluation));
  return 0;
}

}  // namespace frcnn
