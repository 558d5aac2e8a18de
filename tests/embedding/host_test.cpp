// A program with signal handlers and threads of its own, which trains, evaluates and predicts through
// libfrcnn.so.

#include <fcntl.h>
#include <fmt/core.h>
#include <nlohmann/json.hpp>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <csignal>
#include <future>
#include <random>
#include <thread>

#include "frcnn/predictor.h"
#include "frcnn/training.h"
#include "tests/support/support.h"

namespace frcnn {
namespace {

using namespace std::chrono_literals;

constexpr std::array kHostSignals{SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGCHLD};

std::atomic<size_t> signals_received = 0;

void count_signal(int /*number*/) { ++signals_received; }

// What belongs to the host, a line for each thing.
std::vector<std::string> process_state() {
  std::vector<std::string> state{fs::current_path().string(), std::setlocale(LC_ALL, nullptr)};
  sigset_t blocked;
  pthread_sigmask(SIG_BLOCK, nullptr, &blocked);
  for (int number = 1; number < NSIG; ++number) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    state.push_back(fmt::format("signal {}: handler {}, flags {}, blocked {}", number,
                                reinterpret_cast<void*>(action.sa_handler), action.sa_flags,
                                sigismember(&blocked, number)));
  }
  for (char** variable = environ; *variable != nullptr; ++variable) state.emplace_back(*variable);
  struct stat file{};
  fstat(STDERR_FILENO, &file);
  state.push_back(fmt::format("stderr: file {} on {}, flags {}, error {}", file.st_ino, file.st_dev,
                              fcntl(STDERR_FILENO, F_GETFL), std::ferror(stderr)));
  return state;
}

// A COCO dataset with one bright square on noise in each image. The square's channel is its class.
fs::path write_dataset(const TempDir& folder, const std::string& name, int classes) {
  constexpr int kSide = 64, kSquare = 24;
  std::seed_seq seed{classes};
  std::mt19937 random(seed);
  for (const auto& [split, count] : {std::pair("train", 8), std::pair("val", 4)}) {
    nlohmann::json coco;
    for (int id = 0; id < classes; ++id)
      coco["categories"].push_back({{"id", id}, {"name", name + std::to_string(id)}});
    for (int id = 0; id < count; ++id) {
      const int left = 4 * id, top = 30 - 3 * id, label = id % classes;
      std::string pixels(3 * kSide * kSide, '\0');
      for (char& value : pixels) value = static_cast<char>(random() % 64);
      for (int at = 0; at < kSquare * kSquare; ++at)
        pixels[3 * ((top + at / kSquare) * kSide + left + at % kSquare) + label] = '\xff';
      const std::string file = fmt::format("{}{}.ppm", split, id);
      folder.write(fmt::format("{}/images/{}/{}", name, split, file),
                   fmt::format("P6\n{0} {0}\n255\n", kSide) + pixels);
      coco["images"].push_back({{"id", id}, {"file_name", file}, {"width", kSide}, {"height", kSide}});
      coco["annotations"].push_back({{"id", id + 1},
                                     {"image_id", id},
                                     {"category_id", label},
                                     {"bbox", {left, top, kSquare, kSquare}}});
    }
    folder.write(fmt::format("{}/annotations/instances_{}.json", name, split), coco.dump());
  }
  return folder.path() / name;
}

bool have_same_bytes(const fs::path& a, const fs::path& b) {
  return read_file(a, 1 << 26) == read_file(b, 1 << 26);
}

class HostTest : public testing::Test {
 protected:
  void SetUp() override {
    for (const int number : kHostSignals) std::signal(number, count_signal);
    state_at_start = process_state();
    testing::internal::CaptureStdout();
  }

  void TearDown() override {
    const std::string printed = testing::internal::GetCapturedStdout();
    std::fputs(printed.c_str(), stdout);  // It holds the test's failures, too.
    EXPECT_EQ(printed.size(), 0U);
    EXPECT_EQ(process_state(), state_at_start);
    for (const int number : kHostSignals) std::signal(number, SIG_DFL);
  }

  // Two models that differ in their network, optimizer, seed and data. No step depends on the length of the
  // run.
  TrainingOptions options(size_t model, const std::string& out, int steps) const {
    std::vector<std::string> overrides{"model.width=8",          "model.fpn_channels=8",
                                       "model.head_channels=16", "input.short_side=64",
                                       "train.batch_size=2",     "train.decay=constant",
                                       "train.warmup_steps=0",   "train.validate_every=10000",
                                       "test.min_score=0",       fmt::format("train.steps={}", steps)};
    if (model == 1)
      overrides.insert(overrides.end(),
                       {"model.norm=group", "model.box_stages=2", "train.optimizer=sgd", "train.seed=7"});
    return {.config = "tiny",
            .overrides = overrides,
            .data = {datasets.at(model)},
            .out = folder.path() / out,
            .device = "cpu"};
  }

  TempDir folder;
  std::array<fs::path, 2> datasets{write_dataset(folder, "fish", 2), write_dataset(folder, "bird", 3)};
  std::vector<std::string> state_at_start;
};

// All that one use of the library gives.
struct Outcome {
  TrainingResult run;
  EvaluationResult evaluation;
  std::vector<std::string> predictions;
};

Outcome train_evaluate_and_predict(const TrainingOptions& options) {
  Outcome outcome;
  outcome.run = train(options);
  outcome.evaluation = evaluate({.model = outcome.run.last, .device = "cpu"}).value();
  const Predictor predictor(outcome.run.last, {.device = "cpu", .min_score = 0});
  for (const Prediction& found : predictor.predict_file(options.data.front() + "/images/val/val0.ppm"))
    outcome.predictions.push_back(
        fmt::format("{} {} {} {} {} {}", found.name, found.score, found.x1, found.y1, found.x2, found.y2));
  return outcome;
}

TEST_F(HostTest, TwoModelsAtOnceGiveWhatEachGivesAlone) {
  constexpr int kSteps = 12;
  // These come first, so that whatever is set up on first use is set up on two threads.
  std::array<std::future<Outcome>, 2> threads;
  for (const size_t model : {0, 1})
    threads[model] = std::async(std::launch::async, train_evaluate_and_predict,
                                options(model, fmt::format("together{}", model), kSteps));
  const std::array together{threads[0].get(), threads[1].get()};

  for (const size_t model : {0, 1}) {
    SCOPED_TRACE(model);
    const Outcome alone = train_evaluate_and_predict(options(model, fmt::format("alone{}", model), kSteps));
    EXPECT_TRUE(together[model].run.is_finished);
    EXPECT_EQ(together[model].run.steps, kSteps);
    EXPECT_TRUE(have_same_bytes(together[model].run.last, alone.run.last));
    EXPECT_EQ(together[model].evaluation.json, alone.evaluation.json);
    EXPECT_EQ(together[model].predictions, alone.predictions);
    ASSERT_FALSE(alone.predictions.empty());
    EXPECT_TRUE(alone.predictions.front().starts_with(datasets[model].filename().string()));

    const auto json = nlohmann::json::parse(alone.evaluation.json);
    EXPECT_EQ(json["per_class"].size(), model + 2);
    EXPECT_EQ(json["AP"], alone.evaluation.ap.value());
    EXPECT_EQ(json["AP50"], alone.evaluation.ap50.value());
    EXPECT_DOUBLE_EQ(alone.run.best_ap, alone.evaluation.ap.value());
    EXPECT_TRUE(fs::exists(alone.run.best));
  }
}

TEST_F(HostTest, ARunThatAnotherThreadStopsResumesToTheSameBits) {
  TrainingOptions endless = options(0, "stopped", 5000);
  endless.overrides.emplace_back("train.checkpoint_every=2");
  std::stop_source stop;
  std::future<TrainingResult> thread =
      std::async(std::launch::async, [&] { return train(endless, stop.get_token()); });
  while (!fs::exists(endless.out / "last.safetensors") &&
         thread.wait_for(5ms) == std::future_status::timeout) {
  }

  // In the middle of the run, the process is the host's, and so is each signal.
  EXPECT_EQ(process_state(), state_at_start);
  signals_received = 0;
  for (const int number : kHostSignals) std::raise(number);
  EXPECT_EQ(signals_received, kHostSignals.size());
  // Its folder is locked against other threads as it is against other processes.
  TrainingOptions rival = endless;
  rival.resume = true;
  EXPECT_TRUE(refuses([&] { train(rival); }, {"is training there"}));

  stop.request_stop();
  const TrainingResult stopped = thread.get();
  ASSERT_FALSE(stopped.is_finished);
  EXPECT_GE(stopped.steps, 2);
  EXPECT_TRUE(stopped.best.empty());
  EXPECT_FALSE(evaluate({.model = stopped.last, .device = "cpu"}, stop.get_token()));
  EXPECT_TRUE(train(options(0, "never_begun", 3), stop.get_token()).last.empty());

  const int steps = stopped.steps + 3;
  const TrainingResult resumed = train({.overrides = {fmt::format("train.steps={}", steps)},
                                        .out = endless.out,
                                        .resume = true,
                                        .device = "cpu"});
  TrainingOptions unbroken = options(0, "unbroken", steps);
  unbroken.overrides.push_back(endless.overrides.back());
  EXPECT_TRUE(resumed.is_finished);
  EXPECT_EQ(resumed.steps, steps);
  EXPECT_TRUE(have_same_bytes(resumed.last, train(unbroken).last));
}

TEST_F(HostTest, WrongCallsThrowAndWriteNothing) {
  const auto refuses_training = [&](const std::function<void(TrainingOptions&)>& change,
                                    const std::string& word) {
    TrainingOptions wrong = options(0, "run", 1);
    change(wrong);
    return refuses([&] { train(wrong); }, {word});
  };
  EXPECT_TRUE(refuses_training([](auto& wrong) { wrong.config = "gigantic"; }, "gigantic"));
  EXPECT_TRUE(refuses_training([](auto& wrong) { wrong.config.clear(); }, "CONFIG is required"));
  EXPECT_TRUE(refuses_training([](auto& wrong) { wrong.overrides = {"train.stepz=3"}; }, "train.stepz"));
  EXPECT_TRUE(refuses_training([](auto& wrong) { wrong.data = {"no_such_data"}; }, "no_such_data"));
  EXPECT_TRUE(refuses_training([](auto& wrong) { wrong.device = "abacus"; }, "abacus"));
  EXPECT_TRUE(refuses([] { train({.config = "tiny", .resume = true}); }, {"--out"}));
  EXPECT_FALSE(fs::exists(folder.path() / "run"));
  const fs::path text = folder.write("text.safetensors", "not a model");
  EXPECT_TRUE(refuses([&] { evaluate({.model = text}); }, {"text.safetensors"}));
}

}  // namespace
}  // namespace frcnn
