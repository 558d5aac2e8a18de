#pragma once

#include <cstdint>

namespace frcnn {

// A share of the memory that all threads together may hold while they decode. It waits until the share is
// free; one that is larger than the whole budget waits until it is alone.
class DecodingBudget {
 public:
  explicit DecodingBudget(uint64_t bytes);
  DecodingBudget(const DecodingBudget&) = delete;
  DecodingBudget& operator=(const DecodingBudget&) = delete;
  ~DecodingBudget();

 private:
  uint64_t bytes_;
};

}  // namespace frcnn
