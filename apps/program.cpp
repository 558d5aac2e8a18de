#include <fcntl.h>
#include <opencv2/core/utility.hpp>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <string_view>

#include "apps/commands.h"
#include "common/error.h"
#include "common/log.h"
#include "common/text.h"
#include "common/version.h"
#include "data/video/video.h"
#include "detection/dist/failure.h"

namespace frcnn {
namespace {

struct Command {
  const char* name;
  const char* summary;
  int (*run)(Arguments&);
};

const std::array kCommands{
    Command{"train", "Train a detector from a config", train_command},
    Command{"eval", "Measure a model's average precision on a dataset", eval_command},
    Command{"score", "Measure the average precision of a COCO results file", score_command},
    Command{"compare", "Show how runs differ, beside their scores and times", compare_command},
    Command{"predict", "Detect objects in images and videos", predict_command},
    Command{"info", "Describe a model", info_command},
    Command{"export", "Write a model as ONNX, safetensors or a torchvision state dict", export_command},
    Command{"import", "Turn weights of torchvision or detectron2 into a model", import_command},
    Command{"check", "Describe a dataset and list its problems", check_command},
    Command{"synth", "Generate a small dataset of shapes", synth_command},
    Command{"config", "Print a config with every key resolved", config_command},
    Command{"doctor", "Describe this machine, and check that it computes right", doctor_command},
    Command{"bench", "Measure speed", bench_command},
};

void print_usage(std::FILE* stream) {
  fmt::print(stream, "Usage: frcnn COMMAND [ARGUMENTS]\n\n");
  for (const Command& command : kCommands) fmt::print(stream, "  {:<9}{}\n", command.name, command.summary);
  fmt::print(stream, "\n`frcnn COMMAND --help` lists a command's arguments.\n");
}

int dispatch(const std::vector<std::string>& words) {
  if (words.empty()) {
    print_usage(stderr);
    return 2;
  }
  if (words[0] == "help" && words.size() > 1 && words[1] != "help") return dispatch({words[1], "--help"});
  if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") {
    print_usage(stdout);
    return 0;
  }
  if (words[0] == "--version") {
    fmt::print("frcnn {}\n", version());
    return 0;
  }
  std::vector<std::string> names;
  for (const Command& command : kCommands) {
    names.emplace_back(command.name);
    if (words[0] != command.name) continue;
    Arguments arguments(command.name, command.summary, {words.begin() + 1, words.end()});
    return command.run(arguments);
  }
  throw InputError("there is no command '{}'; did you mean '{}'?", words[0], nearest_word(words[0], names));
}

void prepare_process() {
  std::signal(SIGXFSZ, SIG_IGN);  // A write past `ulimit -f` then fails like any other.
  cv::setNumThreads(1);           // Commands bring their own threads, which OpenCV's would compete with.
  mute_ffmpeg_log();
  // A closed stream's number would go to the next file that is opened, and the log into that file.
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (::fcntl(stream, F_GETFD) < 0) ::open("/dev/null", O_RDONLY);
  }
}

}  // namespace

int run_program(const std::vector<std::string>& words) {
  prepare_process();
  try {
    const int status = dispatch(words);
    flush_output();
    return status;
  } catch (const HelpShown&) {
    return 0;
  } catch (const std::exception& error) {
    const Failure failure = Failure::of(error);
    set_status_line("");
    log_info("error: {}", failure.message);
    return failure.status;
  }
}

}  // namespace frcnn
