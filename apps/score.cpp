#include "detection/commands/score.h"

#include "apps/commands.h"

namespace frcnn {

int score_command(Arguments& arguments) {
  ScoreRequest request;
  int max_detections = 0;
  bool json = false;
  arguments.required("RESULTS", request.results_file, "Detections in COCO's results format");
  arguments.optional("KEY=VALUE", request.overrides, "Config keys under data, such as data.encoding=gbk");
  arguments.repeated("--data", request.data, kDataHelp);
  arguments.optional("--split", request.split,
                     "The split that the detections are of (default: val, or the only one)");
  arguments.optional("--iou", request.iou,
                     "What is compared: boxes (the default), masks, keypoints or rotated");
  arguments.optional("--max-detections", max_detections,
                     "How many detections of a class count in an image (default 100, 20 for keypoints, or "
                     "all where an image "
                     "has more objects)");
  arguments.optional("--min-score", request.min_score, kOutcomeScoreHelp);
  arguments.optional("--report", request.report_file, "Write an HTML report to this file");
  arguments.flag("--json", json, "Print the result as JSON");
  arguments.parse();
  if (arguments.given("--max-detections")) request.max_detections = max_detections;

  const Evaluation evaluation = score_results(request);
  fmt::print("{}\n", json ? to_json(evaluation) : to_table(evaluation));
  return 0;
}

}  // namespace frcnn
