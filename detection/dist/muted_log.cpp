#include "detection/dist/muted_log.h"

#include <fcntl.h>
#include <unistd.h>

#include <atomic>

namespace frcnn {
namespace {

std::atomic<int> real_log = -1;

}  // namespace

MutedLog::MutedLog(bool mute) : mutes_(mute && real_log < 0) {
  if (!mutes_) return;
  const int sink = open("/dev/null", O_WRONLY | O_CLOEXEC);
  if (sink < 0) return;
  real_log = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);
  if (real_log >= 0) dup2(sink, STDERR_FILENO);
  close(sink);
}

void MutedLog::lift() {
  const int log = real_log.exchange(-1);
  if (log < 0) return;
  dup2(log, STDERR_FILENO);
  close(log);
}

}  // namespace frcnn
