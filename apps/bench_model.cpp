#include <c10/core/StreamGuard.h>
#include <nlohmann/json.hpp>
#include <opencv2/core.hpp>

#include <chrono>
#include <numeric>

#include "apps/bench.h"
#include "common/error.h"
#include "detection/infer/detector.h"
#include "detection/infer/folded_model.h"
#include "detection/infer/paste.h"
#include "detection/io/pretrained.h"
#include "detection/model/device_batch.h"
#include "detection/network/tensors.h"
#include "detection/train/train_step.h"
#include "detection/train/training_job.h"

namespace frcnn {
namespace {

using Row = nlohmann::ordered_json;
using Clock = std::chrono::steady_clock;

constexpr int kClasses = 80;
constexpr int kBoxes = 7;
constexpr StepRates kRates{.learning_rate = 1e-4, .average_decay = 0.999};

double milliseconds_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

double milliseconds(const std::function<void()>& work) {
  const Clock::time_point start = Clock::now();
  work();
  return milliseconds_since(start);
}

double rounded(double value) { return std::round(value * 1000) / 1000; }

std::vector<ClassInfo> numbered_classes() {
  std::vector<ClassInfo> classes;
  for (int id = 1; id <= kClasses; ++id) classes.push_back({std::to_string(id), {std::to_string(id)}});
  return classes;
}

TensorMap bench_weights(const BenchSetup& setup, const std::vector<ClassInfo>& classes) {
  const ModelOptions& options = setup.config.model;
  const Network network = describe_network(options, static_cast<int>(classes.size()));
  if (setup.loads_weights) return starting_weights(options, classes, 0).tensors;
  TensorMap weights = initial_weights(network, {}, 0);
  // Two classes pass the score threshold, so that inference has its full share of NMS to do.
  for (const BoxPredictor stage : network.box_predictors) {
    const std::span biases =
        weights.at(network.layers[stage.logits].name + ".bias").values<float>().subspan(1);
    std::fill_n(biases.begin(), std::min<size_t>(2, biases.size()), 2.5F);
  }
  return weights;
}

c10::Device prepare_device(const BenchSetup& setup) {
  const c10::Device device = setup.context.device();
  if (device.is_cuda()) free_cached_memory();  // of the row before
  return device;
}

// A skipped step does less work than a real one.
void require_applied(const at::Tensor& result) {
  if (result[kSkippedInARow].item<double>() > 0) throw RunError("the benchmark's step is not finite");
}

// A figure of a fall-back must not pass for that of the fast path.
void add_paths(Row& row, const NetworkRunner& runner, int graphs) {
  row["fast_paths"] = runner.fast_paths();
  if (graphs > 0) row["fast_paths"].push_back(name_of(FastPath::kGraphs));
  row["given_up"] = Row::array();
  for (const FastPath path : kFastPaths) {
    if (runner.context().failed.has(path)) row["given_up"].push_back(name_of(path));
  }
}

Row train_row(const char* job, TrainStep& step, const Config& config, double step_ms) {
  const Placement& placement = step.runner().context().placement;
  return {
      {"job", job},
      {"mode", step.graph_count() > 0 ? "graph" : "eager"},
      {"device", placement.device.str()},
      {"dtype", c10::getDtypeNames(placement.compute_type).first},
      {"batch", config.train.batch_size},
      {"passes", step.passes()},
      {"step_ms", rounded(step_ms)},
      {"images_per_s", rounded(config.train.batch_size * 1e3 / step_ms)},
      {"reserved_gib", rounded(static_cast<double>(memory_use(placement.device).peak_reserved) / (1 << 30))}};
}

// Only a run settles a length that is given as a time.
Config without_minutes(Config config) {
  config.train.minutes = 0;
  return config;
}

}  // namespace

Row bench_train(const BenchSetup& setup) {
  Config config = setup.config;
  resolve_optimizer(config.train);
  const c10::Device device = prepare_device(setup);
  const c10::StreamGuard stream(side_stream(device));
  TrainStep step(config, kClasses, bench_weights(setup, numbered_classes()),
                 training_plans(config, setup.context));

  const std::vector<ImageSize> images(config.train.batch_size,
                                      {config.input.short_side, config.input.max_side});
  const RandomInput host = random_input(config, kClasses, images, kBoxes);
  const StepInput input{host.layout, host.buffer.to(device)};
  const double fit_ms = milliseconds([&] { step.fit({input}); });
  at::Tensor result;
  const std::vector<double> samples = sorted_times_ms(
      device.is_cpu() ? TimingPlan{1, 3} : TimingPlan{20, 5, 10}, [&] { result = step(input, kRates); },
      device);
  require_applied(result);
  Row row = train_row("train", step, config, median(samples));
  row["data_wait_share"] = 0;
  row["fit_ms"] = rounded(fit_ms);
  add_paths(row, step.runner(), step.graph_count());
  if (setup.lists_kernels) row["kernels"] = kernel_rows([&] { step(input, kRates); }, device);
  return row;
}

Row bench_train_from_files(const BenchSetup& setup, bool targets_in_workers) {
  const TrainingJob job = prepare_job({without_minutes(setup.config)});
  const c10::Device device = prepare_device(setup);
  const c10::StreamGuard stream(side_stream(device));
  TrainStep step(job.config, static_cast<int>(job.dataset.classes.size()),
                 bench_weights(setup, job.dataset.classes), training_plans(job.config, setup.context));
  LoaderOptions options = loader_options(job.config, job.dataset, device);
  if (!targets_in_workers) options.write_targets = [](const ExampleOptions&, const HostBatch&, int) {};
  BatchFeeder feeder(job.train(), options, 0, device);
  if (device.is_cuda()) step.fit(feeder.blanks());

  at::Tensor result;
  double feeding_ms = 0;
  const auto run = [&](int steps) {
    feeding_ms = 0;
    for (int i = 0; i < steps; ++i) {
      const Clock::time_point start = Clock::now();
      const HostBatch batch = feeder.load();
      if (!targets_in_workers) {
        for (int image = 0; image < options.batch_size; ++image)
          write_anchor_targets(options.example, batch, image);
        divide_anchor_weights(batch, options.divide_by_sampled, /*ranks=*/1);
      }
      const StepInput input = feeder.upload(batch);
      feeding_ms += milliseconds_since(start);
      result = step(input, kRates);
    }
    synchronize(device);
  };
  // On a GPU, enough for nearly every shape to have been tuned and captured.
  const int shapes = static_cast<int>(job.sampler().canvases().size());
  run(device.is_cpu() ? 2 : 20 * shapes);
  const int steps = device.is_cpu() ? 10 : 300;
  const double waited_before = feeder.waited_seconds();
  const double total_ms = milliseconds([&] { run(steps); });
  require_applied(result);
  Row row = train_row("train_from_files", step, job.config, total_ms / steps);
  row["data_wait_share"] = rounded((feeder.waited_seconds() - waited_before) * 1e3 / total_ms);
  row["targets_in"] = targets_in_workers ? "workers" : "training_thread";
  row["feeding_ms"] = rounded(feeding_ms / steps);
  add_paths(row, step.runner(), step.graph_count());
  return row;
}

Row bench_infer(const BenchSetup& setup, int batch) {
  const c10::Device device = prepare_device(setup);
  const Model model{.config = setup.config,
                    .classes = numbered_classes(),
                    .weights = bench_weights(setup, numbered_classes())};
  cv::Mat rgb(setup.config.input.short_side, setup.config.input.max_side, CV_8UC3);
  cv::RNG(1).fill(rgb, cv::RNG::UNIFORM, 0, 256);

  std::optional<Detector> detector;
  const double load_ms = milliseconds([&] { detector.emplace(model, setup.context); });
  size_t detections = 0;
  const std::vector images(batch, RgbImage{rgb.data, {rgb.rows, rgb.cols}});
  const auto detect = [&] {
    for (std::vector<Detection>& found : detector->detect_batch(images)) {
      paste_masks(found, images.front().size, setup.config.test.mask_pasting);
      detections = found.size();
    }
  };
  const double first_ms = milliseconds(detect);
  if (detections == 0)
    throw RunError("the benchmark's model detects nothing, so it would be timed on too little work");
  const std::vector<double> samples =
      sorted_times_ms(device.is_cpu() ? TimingPlan{1, 5} : TimingPlan{10, 100}, detect, device);
  const auto percentile = [&](size_t percent) { return rounded(samples[samples.size() * percent / 100]); };
  Row row = {{"job", "infer"},
             {"mode", detector->graph_count() > 0 ? "graph" : "eager"},
             {"device", device.str()},
             {"dtype", c10::getDtypeNames(detector->model().placement.compute_type).first},
             {"batch", batch},
             {"detections", detections},
             {"load_ms", rounded(load_ms)},
             {"first_ms", rounded(first_ms)},
             {"mean_ms", rounded(std::accumulate(samples.begin(), samples.end(), 0.0) /
                                 static_cast<double>(samples.size()))},
             {"p50_ms", percentile(50)},
             {"p90_ms", percentile(90)},
             {"p99_ms", percentile(99)}};
  add_paths(row, detector->model().runner, detector->graph_count());
  if (setup.lists_kernels) row["kernels"] = kernel_rows(detect, device);
  return row;
}

Row bench_loader(const BenchSetup& setup) {
  constexpr int kImages = 1000;
  const TrainingJob job = prepare_job({without_minutes(setup.config)});
  const LoaderOptions options = loader_options(job.config, job.dataset, setup.context.device());
  const int steps = kImages / options.batch_size + 1;
  double image_pixels = 0;
  double canvas_pixels = 0;
  // From the loader's start, so that no batch is ready before the clock runs.
  const double total_ms = milliseconds([&] {
    Loader loader(job.train(), options, 0);
    for (int step = 0; step < steps; ++step) {
      const auto [layout, buffer] = loader.next();
      for (int image = 0; image < layout.shape.images; ++image) {
        const ImageSize size = layout.image_sizes.row(buffer, image)[0];
        image_pixels += size.height * size.width;
        canvas_pixels += layout.shape.canvas.height * layout.shape.canvas.width;
      }
    }
  });
  return {{"job", "loader"},
          {"batch", options.batch_size},
          {"workers", options.workers},
          {"images_per_s", rounded(steps * options.batch_size * 1e3 / total_ms)},
          {"padding_share", rounded(1 - image_pixels / canvas_pixels)}};
}

}  // namespace frcnn
