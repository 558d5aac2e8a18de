#pragma once

#include <cstdint>

#include "ops/host_device.h"

namespace frcnn {

// 64 random bits that depend on `key` and `counter` alone (the SplitMix64 generator, read at a position).
// The result serves as a key in turn, so a chain such as seed, step, image gives independent streams.
FRCNN_HOST_DEVICE uint64_t random_bits(uint64_t key, uint64_t counter) {
  uint64_t bits = key + (counter + 1) * 0x9e3779b97f4a7c15ULL;
  bits = (bits ^ (bits >> 30)) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ (bits >> 27)) * 0x94d049bb133111ebULL;
  return bits ^ (bits >> 31);
}

// Successive numbers of one key. Unlike <random>'s distributions, they are the same with every compiler.
class RandomStream {
 public:
  FRCNN_HOST_DEVICE explicit RandomStream(uint64_t key) : key_(key) {}

  FRCNN_HOST_DEVICE uint64_t bits() { return random_bits(key_, counter_++); }
  FRCNN_HOST_DEVICE uint64_t below(uint64_t bound) { return bits() % bound; }
  FRCNN_HOST_DEVICE double uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }  // [0, 1)
  FRCNN_HOST_DEVICE double uniform(double low, double high) { return low + (high - low) * uniform(); }

  // Moves a uniform choice of `chosen` of the `count` items to the front, in random order.
  template <typename T>
  FRCNN_HOST_DEVICE void choose(T* items, uint64_t count, uint64_t chosen) {
    for (uint64_t i = 0; i < chosen && i < count; ++i) {
      const uint64_t other = i + below(count - i);
      const T item = items[i];
      items[i] = items[other];
      items[other] = item;
    }
  }

 private:
  uint64_t key_;
  uint64_t counter_ = 0;
};

}  // namespace frcnn
