#include "detection/dist/launcher.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstring>
#include <fstream>
#include <map>

#include "common/error.h"
#include "common/files.h"
#include "common/signals.h"
#include "detection/dist/failure.h"
#include "detection/dist/store.h"

namespace frcnn {
namespace {

using Clock = std::chrono::steady_clock;

std::vector<std::string> own_command_line() {
  std::ifstream file("/proc/self/cmdline");
  std::vector<std::string> words;
  for (std::string word; std::getline(file, word, '\0');) words.push_back(word);
  return words;
}

std::vector<std::string> rank_environment(int rank, int ranks, int port) {
  std::map<std::string, std::string> ours{
      {kSupervisedVariable, "1"},           {"RANK", std::to_string(rank)},
      {"LOCAL_RANK", std::to_string(rank)}, {"WORLD_SIZE", std::to_string(ranks)},
      {"MASTER_ADDR", kLoopback},           {"LOCAL_WORLD_SIZE", std::to_string(ranks)},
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
int orderly_status(const Exit& exit, Store& store) {
  if (WIFSIGNALED(exit.status)) {
    const int signal = WTERMSIG(exit.status);
    throw RunError("rank {} was ended by signal {} ({})", exit.rank, signal, strsignal(signal));
  }
  const int status = WEXITSTATUS(exit.status);
  if (status == 0 || status > 128) return status;
  const Failure failure =
      store.has(kLauncherFailureKey)
          ? Failure::parse(store.get(kLauncherFailureKey))
          : Failure{status, fmt::format("rank {} ended with status {}", exit.rank, status)};
  if (failure.status == 2) throw InputError("{}", failure.message);
  throw RunError("{}", failure.message);
}

}  // namespace

int launch_ranks(int ranks, const DistOptions& options) {
  std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, exit statuses are lost.
  handle_stop_signals([](int signal) { pending_signal = signal; });
  Store store = Store::serve({kLoopback, 0});
  Children children;
  for (int rank = 0; rank < ranks; ++rank) children.start(rank, rank_environment(rank, ranks, store.port()));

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
      status = std::max(status, orderly_status(exit, store));
      if (!first_exit) first_exit = Clock::now();
    }
    if (!children.empty() && first_exit &&
        Clock::now() - *first_exit > std::chrono::duration<double>(options.timeout)) {
      throw RunError("rank {} did not end with the others", children.first_rank());
    }
  }
  return status;
}

}  // namespace frcnn
