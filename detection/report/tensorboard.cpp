#include "detection/report/tensorboard.h"

#include <array>
#include <bit>
#include <cmath>

// TensorBoard reads TFRecords of `tensorflow.Event` messages. Scalars take so few fields that they are
// encoded here, which spares the build TensorFlow's schemas.

namespace frcnn {
namespace {

enum WireType { kVarint = 0, kFixed64 = 1, kBytes = 2, kFixed32 = 5 };
enum EventField { kWallTime = 1, kStep = 2, kFileVersion = 3, kSummary = 5 };
enum SummaryField { kValue = 1 };
enum ValueField { kTag = 1, kSimpleValue = 2 };

template <typename T>
std::string little_endian(T number) {
  static_assert(std::endian::native == std::endian::little);
  const auto bytes = std::bit_cast<std::array<char, sizeof(T)>>(number);
  return {bytes.begin(), bytes.end()};
}

std::string varint(uint64_t number) {
  std::string bytes;
  for (; number >= 0x80; number >>= 7) bytes += static_cast<char>(number | 0x80);
  return bytes + static_cast<char>(number);
}

std::string key(int field, WireType type) { return varint(field << 3 | type); }

std::string bytes_field(int field, const std::string& bytes) {
  return key(field, kBytes) + varint(bytes.size()) + bytes;
}

// CRC-32C, rotated and offset as TFRecord demands.
std::string checksum(const std::string& bytes) {
  uint32_t crc = ~0U;
  for (const unsigned char byte : bytes) {
    crc ^= byte;
    for (int bit = 0; bit < 8; ++bit) crc = (crc >> 1) ^ ((crc & 1) * 0x82F63B78U);
  }
  return little_endian<uint32_t>(std::rotr(~crc, 15) + 0xA282EAD8U);
}

std::string event_record(double time, const std::string& fields) {
  const std::string event = key(kWallTime, kFixed64) + little_endian(time) + fields;
  const std::string length = little_endian<uint64_t>(event.size());
  return length + checksum(length) + event + checksum(event);
}

}  // namespace

std::string tensorboard_header(double time) {
  return event_record(time, bytes_field(kFileVersion, "brain.Event:2"));
}

std::string tensorboard_event(const MetricsRow& row) {
  std::string summary;
  for (const auto& [name, number] : row.values) {
    if (!std::isfinite(number)) continue;
    summary += bytes_field(kValue, bytes_field(kTag, row.kind + "/" + name) + key(kSimpleValue, kFixed32) +
                                       little_endian(static_cast<float>(number)));
  }
  return event_record(row.time, key(kStep, kVarint) + varint(row.step) + bytes_field(kSummary, summary));
}

}  // namespace frcnn
