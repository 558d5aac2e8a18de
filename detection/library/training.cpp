#include "frcnn/training.h"

#include "detection/commands/eval.h"
#include "detection/dist/world.h"
#include "detection/doctor/first_use.h"
#include "detection/train/train.h"

namespace frcnn {

TrainingResult train(const TrainingOptions& options, const std::stop_token& stop) {
  const TrainRequest request{.config = options.config,
                             .overrides = options.overrides,
                             .data = options.data,
                             .folder = options.out,
                             .resume = options.resume};
  const Recipe recipe = recipe_of(request);
  const DeviceContext device = open_for_training(options.device);
  World world;
  const TrainSummary summary = Training(request, recipe, device, world).run(stop);
  return {.is_finished = summary.is_finished,
          .steps = summary.state.done,
          .last = fs::exists(summary.folder / kLastFile) ? summary.folder / kLastFile : fs::path(),
          .best = summary.state.has_best() ? summary.folder / kBestFile : fs::path(),
          .best_ap = summary.state.best_ap};
}

std::optional<EvaluationResult> evaluate(const EvaluationOptions& options, const std::stop_token& stop) {
  const EvalJob job(
      {.model = options.model, .overrides = options.overrides, .data = options.data, .split = options.split});
  World world;
  const std::optional<Evaluation> evaluation =
      job.run(open_for_inference(options.device, job.config().test.cuda_graphs), world, stop);
  if (!evaluation) return std::nullopt;
  return EvaluationResult{evaluation->ap, evaluation->ap50, to_json(*evaluation)};
}

}  // namespace frcnn
