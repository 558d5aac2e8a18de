#include "common/log.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <cstdio>
#include <mutex>
#include <utility>

#include "common/text.h"
#include "common/url.h"

namespace frcnn {
namespace {

constexpr std::string_view kEraseLine = "\r\x1b[K";

std::mutex console_mutex;
std::string status_line;
thread_local bool is_muted = false;
thread_local std::string* captured = nullptr;

void emit(const std::string& text) { std::fwrite(text.data(), 1, text.size(), stderr); }

}  // namespace

MutedLog::MutedLog(bool mute) : was_muted_(is_muted) { is_muted = is_muted || mute; }
MutedLog::~MutedLog() { is_muted = was_muted_; }

CapturedLog::CapturedLog(std::string& lines) : outer_(std::exchange(captured, &lines)) {}
CapturedLog::~CapturedLog() { captured = outer_; }

bool log_is_terminal() { return captured == nullptr && isatty(STDERR_FILENO) != 0; }

int terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

void log_line(std::string_view text) {
  if (is_muted) return;
  std::string lines;
  for (const std::string& line : split(hide_credentials_in(text), '\n')) lines += printable(line) + '\n';
  if (captured != nullptr) {
    *captured += lines;
    return;
  }
  const std::lock_guard lock(console_mutex);
  emit(std::string(status_line.empty() ? "" : kEraseLine) + lines + status_line);
}

void set_status_line(std::string_view text) {
  if (is_muted || !log_is_terminal()) return;
  const std::lock_guard lock(console_mutex);
  // A line that wraps could not be erased.
  status_line = printable(text).substr(0, terminal_columns() - 1);
  emit(std::string(kEraseLine) + status_line);
}

}  // namespace frcnn
