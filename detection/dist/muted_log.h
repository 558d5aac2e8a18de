#pragma once

namespace frcnn {

// Discards standard error for as long as it lives, around work in which every rank would say the same.
class MutedLog {
 public:
  explicit MutedLog(bool mute);
  MutedLog(const MutedLog&) = delete;
  MutedLog& operator=(const MutedLog&) = delete;
  ~MutedLog() {
    if (mutes_) lift();
  }

  static void lift();  // from any thread

 private:
  bool mutes_;  // false within another that does
};

}  // namespace frcnn
