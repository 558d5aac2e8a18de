#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <climits>
#include <csignal>
#include <cstring>
#include <fstream>
#include <map>
#include <mutex>

#include "apps/process.h"
#include "apps/signals.h"
#include "common/error.h"
#include "common/files.h"
#include "common/log.h"
#include "common/text.h"
#include "detection/dist/rendezvous.h"

namespace frcnn {
namespace {

using Clock = std::chrono::steady_clock;

std::vector<std::string> own_command_line() {
  std::ifstream file("/proc/self/cmdline");
  std::vector<std::string> words;
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  return words;
}

std::vector<std::string> rank_environment(int rank, int ranks, int port, int failure_pipe) {
  std::map<std::string, std::string> ours{{kSupervisedVariable, std::to_string(failure_pipe)},
                                          {"RANK", std::to_string(rank)},
                                          {"LOCAL_RANK", std::to_string(rank)},
                                          {"WORLD_SIZE", std::to_string(ranks)},
                                          {"MASTER_ADDR", kLoopback},
                                          {"LOCAL_WORLD_SIZE", std::to_string(ranks)},
                                          {"MASTER_PORT", std::to_string(port)}};
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!ours.contains(std::string(*entry, std::strcspn(*entry, "=")))) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : ours) entries.push_back(name + '=' + value);
  return entries;
}

std::vector<char*> null_terminated(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

std::atomic<int> pending_signal = 0;

struct Exit {
  int rank;
  int status;  // as from waitpid
};

// The running ranks. Those that remain at the end are killed, stopped ones too.
class Children {
 public:
  ~Children() {
    send(SIGKILL);
    for (const auto& [rank, pid] : pids_) waitpid(pid, nullptr, 0);
  }

  void start(int rank, std::vector<std::string> environment) {
    const fs::path program = fs::read_symlink("/proc/self/exe");
    std::vector<std::string> words = own_command_line();
    const std::vector<char*> arguments = null_terminated(words);
    const std::vector<char*> variables = null_terminated(environment);
    const pid_t parent = getpid();
    const pid_t pid = fork();
    if (pid < 0) throw RunError("cannot start rank {}: {}", rank, std::strerror(errno));
    if (pid == 0) {
      prctl(PR_SET_PDEATHSIG, SIGKILL);
      handle_stop_signals(SIG_DFL);
      if (getppid() == parent) execve(program.c_str(), arguments.data(), variables.data());
      _exit(127);
    }
    pids_[rank] = pid;
  }

  void send(int signal) const {
    for (const auto& [rank, pid] : pids_) kill(pid, signal);
  }

  // Those that a signal ended come first: the others may only have failed for want of them.
  std::vector<Exit> reap() {
    std::vector<Exit> exits;
    for (const auto& [rank, pid] : pids_) {
      int status = 0;
      if (waitpid(pid, &status, WNOHANG) != pid) continue;
      exits.insert(WIFSIGNALED(status) ? exits.begin() : exits.end(), {rank, status});
    }
    for (const Exit& exit : exits) pids_.erase(exit.rank);
    return exits;
  }

  bool empty() const { return pids_.empty(); }
  int first_rank() const { return pids_.begin()->first; }

 private:
  std::map<int, pid_t> pids_;  // by rank
};

// Status 0, or 128+N after an agreed stop, is an orderly end. Any other throws.
int orderly_status(const Exit& exit, int failure_pipe) {
  if (WIFSIGNALED(exit.status)) {
    const int signal = WTERMSIG(exit.status);
    throw RunError("rank {} was ended by signal {} ({})", exit.rank, signal, strsignal(signal));
  }
  const int status = WEXITSTATUS(exit.status);
  if (status == 0 || status > 128) return status;
  std::array<char, PIPE_BUF + 1> first{};
  const Failure failure =
      read(failure_pipe, first.data(), PIPE_BUF) > 0
          ? Failure::parse(first.data())
          : Failure{status, fmt::format("rank {} ended with status {}", exit.rank, status)};
  if (failure.status == 2) throw InputError("{}", failure.message);
  throw RunError("{}", failure.message);
}

}  // namespace

int launch_ranks(int ranks, double timeout) {
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, exit statuses are lost.
  handle_stop_signals([](int signal) { pending_signal = signal; });
  const auto store = serve_store({kLoopback, 0});
  std::array<int, 2> failure_pipe{};
  if (pipe2(failure_pipe.data(), O_NONBLOCK) != 0)
    throw RunError("cannot start the ranks: {}", std::strerror(errno));
  Children children;
  for (int rank = 0; rank < ranks; ++rank) {
    children.start(rank, rank_environment(rank, ranks, store->getPort(), failure_pipe[1]));
  }

  int status = 0;
  int stop_signal = 0;
  std::optional<Clock::time_point> first_exit;
  while (!children.empty()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    if (const int signal = pending_signal.exchange(0); signal != 0) {
      if (stop_signal != 0 && signal != SIGHUP) return 128 + signal;
      stop_signal = signal;
      children.send(signal);
    }
    for (const Exit& exit : children.reap()) {
      // The signal came before the rank had begun to train, so there is nothing to save.
      if (WIFSIGNALED(exit.status) && WTERMSIG(exit.status) == stop_signal) return 128 + stop_signal;
      status = std::max(status, orderly_status(exit, failure_pipe[0]));
      if (!first_exit) first_exit = Clock::now();
    }
    if (!children.empty() && first_exit &&
        Clock::now() - *first_exit > std::chrono::duration<double>(timeout)) {
      throw RunError("rank {} did not end with the others", children.first_rank());
    }
  }
  return status;
}

void exit_with(const Failure& failure) {
  static std::mutex first_caller;
  first_caller.lock();
  set_status_line("");
  // Up to PIPE_BUF bytes arrive in one piece. The final zero parts them from the next rank's.
  const std::string text = failure.serialize().substr(0, PIPE_BUF - 1);
  const auto pipe = static_cast<int>(parse_integer(process_variable(kSupervisedVariable)).value_or(-1));
  if (write(pipe, text.c_str(), text.size() + 1) < 0) log_info("error: {}", failure.message);
  std::_Exit(failure.status);
}

}  // namespace frcnn
