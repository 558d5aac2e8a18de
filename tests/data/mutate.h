#pragma once

#include <array>
#include <cstdio>
#include <fstream>
#include <random>
#include <string>
#include <string_view>

namespace frcnn {

// `bytes` after one to three random edits.
inline std::string mutate(std::string bytes, std::mt19937& random) {
  constexpr std::array<std::string_view, 14> kWords{
      "-",  "nan", "1e308", "99999999999999999999", "\"", "[", "}", "<a>", "\n", "\xff", "null",
      "\\", ",",   "%2"};
  for (auto edits = 1 + random() % 3; edits > 0 && !bytes.empty(); --edits) {
    const size_t at = random() % bytes.size();
    const size_t length = 1 + random() % 12;
    const auto kind = random() % 9;
    if (kind < 3) bytes[at] = static_cast<char>(random());
    if (kind == 3 || kind == 4) bytes.erase(at, length);
    if (kind == 5) bytes.insert(at, bytes.substr(at, length));
    if (kind == 6 || kind == 7) bytes.insert(at, kWords[random() % kWords.size()]);
    if (kind == 8) bytes.resize(at);
  }
  return bytes;
}

// For tests that write thousands of files, where syncing each would take most of the time.
inline void write_unsynced(const std::string& path, std::string_view bytes) {
  std::remove(path.c_str());  // ext4 syncs a file that is overwritten in place.
  std::ofstream(path, std::ios::binary) << bytes;
}

}  // namespace frcnn
