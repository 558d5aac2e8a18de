#pragma once

#include <cstdint>
#include <string_view>

namespace frcnn {

// 64-bit FNV-1a with a final mix. Hold-outs and saved runs depend on its values, which must never change.
class Digest {
 public:
  Digest& add_number(uint64_t value) {
    for (int shift = 0; shift < 64; shift += 8) add_byte(value >> shift & 0xff);
    return *this;
  }

  Digest& add_text(std::string_view text) {
    for (const char letter : text) add_byte(static_cast<uint8_t>(letter));
    return add_number(text.size());
  }

  uint64_t value() const {
    const uint64_t mixed = (state_ ^ state_ >> 32) * 0x9e3779b97f4a7c15;
    return mixed ^ mixed >> 29;
  }

 private:
  void add_byte(uint64_t byte) { state_ = (state_ ^ byte) * 0x100000001b3; }

  uint64_t state_ = 0xcbf29ce484222325;
};

}  // namespace frcnn
