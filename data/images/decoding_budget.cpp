#include "data/images/decoding_budget.h"

#include <malloc.h>

#include <algorithm>
#include <condition_variable>
#include <mutex>

#include "data/files/limits.h"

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
#ifdef __GLIBC__
  // Programs that run models keep freed memory, which the next thread to decode may not be given.
  if (bytes_ > kDecodingBytes / 4) malloc_trim(0);
#endif
  const std::lock_guard lock(accounts);
  free_bytes += bytes_;
  returned.notify_one();
}

}  // namespace frcnn
