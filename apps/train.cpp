#include "detection/train/train.h"

#include <nlohmann/json.hpp>

#include <csignal>

#include "apps/commands.h"
#include "apps/ranks.h"
#include "apps/signals.h"
#include "common/error.h"
#include "common/log.h"
#include "common/text.h"

namespace frcnn {
namespace {

void print_summary(const TrainSummary& summary, bool json) {
  const RunState& state = summary.state;
  const std::string best = summary.folder / kBestFile;
  const bool has_best = state.has_best() && fs::exists(best);
  if (!summary.is_finished) {
    log_info("stopped at step {} of {}; continue with `frcnn train --out {} --resume`", state.done,
             summary.total_steps, summary.folder.string());
  }
  if (summary.is_finished && state.is_no_better_than_start()) {
    log_warning(
        "training did not beat its starting weights, whose validation AP is {:.1f}{}; the trained model is "
        "{}",
        100 * state.start_ap.value_or(0), has_best && state.best_at == 0 ? " and which stay the best" : "",
        (summary.folder / kLastFile).string());
  }
  if (json) {
    nlohmann::ordered_json result = {
        {"run", summary.folder.string()}, {"steps", state.done}, {"best", nullptr}};
    if (has_best)
      result["best"] = {{"model", best},
                        {"step", state.best_at},
                        {"AP", state.best_ap},
                        {"AP50", state.best_ap50},
                        {"iou", name_of(summary.measure)}};
    if (state.start_ap) result["start_AP"] = *state.start_ap;
    return print_json(result);
  }
  if (state.validated_at == 0) return;
  const std::string line =
      has_best
          ? fmt::format(
                "best model: {} (step {}, validation {}AP {:.1f}, AP50 {:.1f})", best, state.best_at,
                summary.measure == Measure::kBoxes ? "" : words_for(summary.measure).kind + std::string(" "),
                100 * state.best_ap, 100 * state.best_ap50)
          : fmt::format("latest model: {} (step {}); there is no {}", (summary.folder / kLastFile).string(),
                        state.done, kBestFile);
  std::puts(printable(line).c_str());
  // This line is the end of the log, and no more of a result than the rest of it.
  if (std::fflush(stdout) != 0 && (errno == EPIPE || errno == EIO)) std::clearerr(stdout);
}

int stop_signal_of_any_rank(World& world) {
  int signal = 0;
  for (const std::string& text : world.all_gather(std::to_string(stop_signal())))
    signal = std::max(signal, std::stoi(text));
  return signal;
}

}  // namespace

int train_command(Arguments& arguments) {
  TrainRequest request;
  std::string& config = request.config;
  std::vector<std::string>& overrides = request.overrides;
  std::string out;
  std::string profile;
  RankRequest ranks;
  bool json = false;
  arguments.optional("CONFIG", config,
                     "A YAML file, or a shipped config such as tiny, small or r50_fpn; with --resume, by "
                     "default the run's own");
  arguments.optional("KEY=VALUE", overrides,
                     "Overrides, such as train.epochs=20; `frcnn config --reference` lists them");
  arguments.repeated("--data", request.data, kDataHelp);
  arguments.optional("--out", out, "The run's folder; by default a new one under runs/");
  arguments.flag("--resume", request.resume, "Continue the run in --out, or start it if there is none");
  arguments.optional("--device", ranks.device, kDeviceHelp);
  arguments.optional("--gpus", ranks.gpus, kGpusHelp);
  arguments.optional("--profile", profile,
                     "Write a trace for Perfetto to this file, and print where the time went");
  arguments.flag("--json", json, "Print the result as JSON");
  arguments.parse();

  if (is_override(config)) overrides.insert(overrides.begin(), std::exchange(config, {}));
  std::signal(SIGPIPE, SIG_IGN);  // A lost log never ends a run.

  request.folder = out;
  request.profile = profile;
  const Recipe recipe = recipe_of(request);
  return run_on_ranks(ranks, recipe.config.dist, [&](World& world, const std::string& device) {
    Training training(request, recipe, check_device(device), world);
    const TrainSummary summary = training.run(catch_stop_signals(world.size() > 1));
    const int signal = summary.is_finished ? 0 : stop_signal_of_any_rank(world);
    if (world.leads()) print_summary(summary, json);
    return signal == 0 ? 0 : 128 + signal;
  });
}

}  // namespace frcnn
