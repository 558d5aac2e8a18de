#pragma once

namespace frcnn {

enum class Compression { kNone, kBf16 };

struct DistOptions {
  double timeout = 120;        // in seconds, for a rank to join or to give a sign of life
  double stall_timeout = 900;  // in seconds, for a job whose ranks all live but get nowhere
  double bucket_megabytes = 25;
  Compression compression = Compression::kNone;
};

}  // namespace frcnn
