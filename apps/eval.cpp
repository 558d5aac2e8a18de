#include "detection/commands/eval.h"

#include "apps/commands.h"
#include "apps/process.h"
#include "apps/ranks.h"

namespace frcnn {

int eval_command(Arguments& arguments) {
  EvalRequest request;
  RankRequest ranks;
  bool json = false;
  arguments.required("MODEL", request.model, kModelHelp);
  arguments.optional("KEY=VALUE", request.overrides,
                     "Overrides of the model's config, such as test.max_detections=300");
  arguments.repeated("--data", request.data,
                     "The dataset, or several to join; by default those that the model was trained on");
  arguments.optional("--split", request.split, "By default val, or the only split");
  arguments.optional("--min-score", request.min_score, kOutcomeScoreHelp);
  arguments.optional("--save-results", request.results_file,
                     "Write the detections to this file as COCO results");
  arguments.optional("--report", request.report_file, "Write an HTML report to this file");
  arguments.optional("--device", ranks.device, kDeviceHelp);
  arguments.optional("--gpus", ranks.gpus, kGpusHelp);
  arguments.flag("--json", json, "Print the metrics as JSON");
  arguments.parse();

  const EvalJob job(request);
  prefer_huge_pages();
  return run_on_ranks(ranks, job.config().dist, [&](World& world, const std::string& device) {
    if (const std::optional<Evaluation> evaluation = job.run(check_device(device), world))
      fmt::print("{}\n", json ? to_json(*evaluation) : to_table(*evaluation));
    return 0;
  });
}

}  // namespace frcnn
