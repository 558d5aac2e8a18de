#include "detection/report/tensorboard.h"

#include <array>
#include <bit>
#include <cmath>

#include "events.pb.h"

namespace frcnn {
namespace {

template <typename T>
std::string little_endian(T number) {
  static_assert(std::endian::native == std::endian::little);
  const auto bytes = std::bit_cast<std::array<char, sizeof(T)>>(number);
  return {bytes.begin(), bytes.end()};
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

std::string as_tfrecord(const tensorboard::Event& event) {
  const std::string bytes = event.SerializeAsString();
  const std::string length = little_endian<uint64_t>(bytes.size());
  return length + checksum(length) + bytes + checksum(bytes);
}

}  // namespace

std::string tensorboard_header(double time) {
  tensorboard::Event event;
  event.set_wall_time(time);
  event.set_file_version("brain.Event:2");
  return as_tfrecord(event);
}

std::string tensorboard_event(const MetricsRow& row) {
  tensorboard::Event event;
  event.set_wall_time(row.time);
  event.set_step(row.step);
  for (const auto& [name, number] : row.values) {
    if (!std::isfinite(number)) continue;
    tensorboard::Summary::Value& value = *event.mutable_summary()->add_value();
    value.set_tag(row.kind + "/" + name);
    value.set_simple_value(static_cast<float>(number));
  }
  return as_tfrecord(event);
}

}  // namespace frcnn
