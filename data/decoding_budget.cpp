#include "data/decoding_budget.h"

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "data/limits.h"

namespace frcnn {
namespace {

std::mutex entrance;  // Whoever waits holds it, so that small shares cannot pass a large one for ever.
std::mutex accounts;
std::condition_variable returned;
uint64_t free_bytes = kDecodingBytes;

}  // namespace

DecodingBudget::DecodingBudget(uint64_t bytes) : bytes_(std::min(bytes, kDecodingBytes)) {
  const std::lock_guard turn(entrance);
  std::unique_lock lock(accounts);
  returned.wait(lock, [&] { return free_bytes >= bytes_; });
  free_bytes -= bytes_;
}

DecodingBudget::~DecodingBudget() {
  const std::lock_guard lock(accounts);
  free_bytes += bytes_;
  returned.notify_one();
}

}  // namespace frcnn
