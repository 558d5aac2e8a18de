#pragma once

#include <cstddef>
#include <cstdint>

// Far above real use. An input past one of these is refused before it can cost much time or memory.

namespace frcnn {

constexpr uint64_t kMebibyte = uint64_t{1} << 20;

constexpr uint64_t kMaxCocoBytes = 32768 * kMebibyte;  // It is read piece by piece.
constexpr uint64_t kMaxCocoEntryBytes = 64 * kMebibyte;
constexpr uint64_t kMaxWholeTextBytes = 256 * kMebibyte;  // CVAT XML, image lists, COCO in UTF-16
constexpr uint64_t kMaxLabelFileBytes = 32 * kMebibyte;   // one image's VOC or YOLO file
constexpr uint64_t kMaxDescriptionBytes = kMebibyte;      // data.yaml, obj.data, class names
constexpr int kMaxNesting = 64;                           // in JSON, XML and YAML
constexpr int kMaxYamlAliases = 100;
constexpr size_t kMaxClasses = 50'000;
constexpr size_t kMaxBoxesPerImage = 100'000;
constexpr int kMaxFolderDepth = 32;

constexpr uint64_t kMaxImageBytes = 1024 * kMebibyte;
constexpr int64_t kMaxImagePixels = 200'000'000;
constexpr int kMaxImageSide = 65'500;
constexpr int kMaxJpegScans = 100;

// These two refuse nothing.
constexpr int64_t kHugeImagePixels = 25'000'000;      // A larger image is reduced as it is read.
constexpr uint64_t kDecodingBytes = 768 * kMebibyte;  // for the huge images that are being decoded at once

}  // namespace frcnn
