#pragma once

#include <fmt/core.h>

#include <string>
#include <string_view>

namespace frcnn {

// Everything here writes to standard error, and may be called from any thread.

bool log_is_terminal();
int terminal_columns();  // 80 if it does not tell

// Prints one message above the status line. Control characters other than newlines are escaped.
void log_line(std::string_view text);

// On a terminal, replaces the last line in place; an empty text removes it. Elsewhere it does nothing.
void set_status_line(std::string_view text);

// With `mute`, drops what the thread that made it logs for as long as it lives. It stands around work in
// which every rank would say the same.
class MutedLog {
 public:
  explicit MutedLog(bool mute);
  MutedLog(const MutedLog&) = delete;
  MutedLog& operator=(const MutedLog&) = delete;
  ~MutedLog();

 private:
  bool was_muted_;
};

// Keeps what the thread that made it logs, in place of printing it, for a host that shows the log itself.
class CapturedLog {
 public:
  explicit CapturedLog(std::string& lines);
  CapturedLog(const CapturedLog&) = delete;
  CapturedLog& operator=(const CapturedLog&) = delete;
  ~CapturedLog();

 private:
  std::string* outer_;
};

template <typename... Args>
void log_info(fmt::format_string<Args...> format, Args&&... args) {
  log_line(fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void log_warning(fmt::format_string<Args...> format, Args&&... args) {
  log_line("warning: " + fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace frcnn
