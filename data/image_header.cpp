#include "data/image_header.h"

#include <algorithm>
#include <cctype>
#include <fstream>
#include <set>

#include "common/error.h"
#include "common/files.h"
#include "data/limits.h"

namespace frcnn {
namespace {

using std::string_view_literals::operator""sv;

enum class Endian { kLittle, kBig };

// A file in memory, or a window that moves over one on disk.
class Bytes {
 public:
  Bytes(const std::string& path, std::string_view all) : path_(path), size_(all.size()), window_(all) {}
  Bytes(const std::string& path, std::istream& file, uint64_t size)
      : path_(path), size_(size), file_(&file) {}

  uint64_t size() const { return size_; }
  bool has(uint64_t offset, uint64_t count) const { return offset <= size_ && count <= size_ - offset; }
  void require(uint64_t offset, uint64_t count) const {
    if (!has(offset, count)) refuse("is truncated");
  }
  [[noreturn]] void refuse(std::string_view cause) const { throw InputError("{}: {}", path_, cause); }

  bool holds(uint64_t offset, std::string_view text) {
    return has(offset, text.size()) && view(offset, text.size()) == text;
  }

  uint64_t number(uint64_t offset, size_t count, Endian endian = Endian::kBig) {
    const std::string_view digits = view(offset, count);
    uint64_t value = 0;
    for (size_t i = 0; i < count; ++i) {
      value = value << 8 | static_cast<uint8_t>(digits[endian == Endian::kBig ? i : count - 1 - i]);
    }
    return value;
  }

 private:
  std::string_view view(uint64_t offset, size_t count) {
    constexpr uint64_t kWindowBytes = 4096;
    require(offset, count);
    if (offset < start_ || offset + count > start_ + window_.size()) {
      buffer_.resize(std::min(kWindowBytes, size_ - offset));
      file_->seekg(static_cast<std::streamoff>(offset));
      if (!file_->read(buffer_.data(), std::ssize(buffer_))) refuse("cannot be read");
      start_ = offset;
      window_ = buffer_;
    }
    return window_.substr(offset - start_, count);
  }

  const std::string& path_;
  uint64_t size_;
  std::istream* file_ = nullptr;
  std::string buffer_;
  std::string_view window_;
  uint64_t start_ = 0;
};

ImageSize checked_size(const Bytes& bytes, uint64_t width, uint64_t height) {
  if (width == 0 || height == 0) bytes.refuse("is corrupt: its header gives it no pixels");
  if (width > kMaxImageSide || height > kMaxImageSide || width * height > kMaxImagePixels) {
    bytes.refuse(fmt::format("is {}x{}, and the limit is {} pixels and {} a side; cut it into tiles", width,
                             height, kMaxImagePixels, kMaxImageSide));
  }
  return {static_cast<int>(height), static_cast<int>(width)};
}

struct TiffValue {
  uint64_t value = 0;
  uint64_t offset = 0;  // 0 if the tag is absent
};

// The TIFF structure at `base`, which EXIF has too, opened at its first directory.
class TiffDirectory {
 public:
  TiffDirectory(Bytes& bytes, uint64_t base)
      : bytes_(bytes),
        base_(base),
        endian_(bytes.holds(base, "II") ? Endian::kLittle : Endian::kBig),
        word_(number(base + 2, 2) == kBigTiff ? 8 : 4),
        start_(base + number(base + word_, word_)) {}

  // A tag's first value.
  TiffValue find(uint64_t tag) {
    constexpr uint64_t kShort = 3;
    constexpr uint64_t kLong = 4;
    for (uint64_t entry = entry_at(0), end = entry_at(entries()); entry < end; entry += entry_bytes()) {
      if (number(entry, 2) != tag) continue;
      const uint64_t type = number(entry + 2, 2);
      const size_t size = type == kShort ? 2 : (type == kLong ? 4 : 8);
      uint64_t offset = entry + 4 + word_;
      if (number(entry + 4, word_) > word_ / size) offset = base_ + number(offset, word_);
      return {number(offset, size), offset};
    }
    return {};
  }

  // Moves to the next directory; false if there is none, or the chain of them runs in a circle.
  bool advance() {
    const uint64_t next = number(entry_at(entries()), word_);
    start_ = base_ + next;
    return next != 0 && visited_.insert(next).second;
  }

 private:
  static constexpr uint64_t kBigTiff = 43;
  static constexpr uint64_t kMostEntries = 65535;

  uint64_t number(uint64_t offset, size_t count) { return bytes_.number(offset, count, endian_); }
  size_t count_bytes() const { return word_ == 8 ? 8 : 2; }
  size_t entry_bytes() const { return 4 + 2 * word_; }
  uint64_t entries() { return std::min(number(start_, count_bytes()), kMostEntries); }
  uint64_t entry_at(uint64_t index) const { return start_ + count_bytes() + index * entry_bytes(); }

  Bytes& bytes_;
  uint64_t base_;
  Endian endian_;
  size_t word_;
  uint64_t start_;
  std::set<uint64_t> visited_;
};

void read_orientation(Bytes& bytes, uint64_t base, ImageHeader& header) {
  constexpr uint64_t kOrientationTag = 274;
  if (header.orientation_offset != 0) return;
  try {
    const TiffValue found =
        TiffDirectory(bytes, bytes.holds(base, "Exif") ? base + 6 : base).find(kOrientationTag);
    if (found.value < 1 || found.value > 8) return;
    header.orientation = static_cast<int>(found.value);
    header.orientation_offset = found.offset;
  } catch (const InputError&) {
    header.orientation = 1;  // Viewers too show an image with broken metadata as it is stored.
  }
}

ImageHeader jpeg_header(Bytes& bytes) {
  constexpr uint64_t kStartOfScan = 0xda;
  constexpr uint64_t kApp1 = 0xe1;
  ImageHeader header{.format = ImageFormat::kJpeg};
  uint64_t sequential_components = 0;  // 0 in a progressive file
  for (uint64_t at = 2;;) {
    const uint64_t marker = bytes.number(at + 1, 1);
    const bool has_length = marker >= 0xc0 && marker != 0xff && (marker < 0xd0 || marker > 0xd9);
    if (bytes.number(at, 1) != 0xff || !has_length) {
      ++at;
      continue;
    }
    if (marker == kStartOfScan) {
      header.is_read_in_one_pass = bytes.has(at + 4, 1) && bytes.number(at + 4, 1) == sequential_components;
      break;
    }
    if (marker == kApp1 && bytes.holds(at + 4, "Exif\0"sv)) read_orientation(bytes, at + 4, header);
    const bool is_frame = marker <= 0xcf && marker != 0xc4 && marker != 0xc8 && marker != 0xcc;
    if (is_frame) header.stored = checked_size(bytes, bytes.number(at + 7, 2), bytes.number(at + 5, 2));
    if (is_frame) sequential_components = marker <= 0xc1 ? bytes.number(at + 9, 1) : 0;
    at += 2 + bytes.number(at + 2, 2);
  }
  if (header.stored.width == 0) bytes.refuse("is corrupt: it has no frame header");
  return header;
}

ImageHeader png_header(Bytes& bytes) {
  ImageHeader header{.format = ImageFormat::kPng,
                     .stored = checked_size(bytes, bytes.number(16, 4), bytes.number(20, 4)),
                     .bits = bytes.number(24, 1) == 16 ? 16 : 8};
  for (uint64_t at = 8; !bytes.holds(at + 4, "IDAT"); at += 12 + bytes.number(at, 4)) {
    if (bytes.holds(at + 4, "eXIf")) read_orientation(bytes, at + 8, header);
  }
  return header;
}

ImageHeader webp_header(Bytes& bytes) {
  constexpr uint64_t kSideMask = 0x3fff;
  const auto number = [&](uint64_t offset, size_t count) {
    return bytes.number(offset, count, Endian::kLittle);
  };
  ImageHeader header{.format = ImageFormat::kWebp};
  const uint64_t end = 8 + number(4, 4);
  bytes.require(0, end);
  if (bytes.holds(12, "VP8X")) {
    header.stored = checked_size(bytes, number(24, 3) + 1, number(27, 3) + 1);
  } else if (bytes.holds(12, "VP8L")) {
    const uint64_t sides = number(21, 4);
    header.stored = checked_size(bytes, (sides & kSideMask) + 1, (sides >> 14 & kSideMask) + 1);
  } else {
    header.stored = checked_size(bytes, number(26, 2) & kSideMask, number(28, 2) & kSideMask);
  }
  for (uint64_t at = 12; at + 8 <= end; at += 8 + (number(at + 4, 4) + 1) / 2 * 2) {
    if (bytes.holds(at, "ANIM")) bytes.refuse("is an animation; save its frames as separate images");
    if (bytes.holds(at, "EXIF")) read_orientation(bytes, at + 8, header);
  }
  return header;
}

int count_pages(TiffDirectory& directory) {
  constexpr uint64_t kSubfileTypeTag = 254;
  constexpr uint64_t kOverviewOrMask = 0b101;
  constexpr int kMostCounted = 10'000;
  int pages = 1;
  try {
    for (int seen = 1; seen < kMostCounted && directory.advance(); ++seen) {
      if ((directory.find(kSubfileTypeTag).value & kOverviewOrMask) == 0) ++pages;
    }
  } catch (const InputError&) {
    return pages;  // The first page may well be whole.
  }
  return pages;
}

ImageHeader tiff_header(Bytes& bytes) {
  constexpr uint64_t kWidthTag = 256;
  constexpr uint64_t kHeightTag = 257;
  constexpr uint64_t kBitsTag = 258;
  constexpr uint64_t kMeaningTag = 262;
  constexpr uint64_t kBandsTag = 277;
  constexpr uint64_t kCmyk = 5;
  TiffDirectory directory(bytes, 0);
  const int bands = static_cast<uint16_t>(directory.find(kBandsTag).value);
  const int bands_read = directory.find(kMeaningTag).value == kCmyk ? 4 : (bands < 3 ? 1 : 3);
  ImageHeader header{
      .format = ImageFormat::kTiff,
      .stored = checked_size(bytes, directory.find(kWidthTag).value, directory.find(kHeightTag).value),
      .bits = directory.find(kBitsTag).value > 8 ? 16 : 8,
      .pages = count_pages(directory),
      .extra_bands = std::max(bands - bands_read, 0)};
  read_orientation(bytes, 0, header);
  return header;
}

ImageHeader bmp_header(Bytes& bytes) {
  const auto number = [&](uint64_t offset, size_t count) {
    return bytes.number(offset, count, Endian::kLittle);
  };
  const bool is_os2 = number(14, 4) == 12;
  if (is_os2)
    return {.format = ImageFormat::kBmp, .stored = checked_size(bytes, number(18, 2), number(20, 2))};
  const uint64_t width = number(18, 4);
  const uint64_t height = std::abs(int64_t{static_cast<int32_t>(number(22, 4))});  // negative if top-down
  const ImageSize size = checked_size(bytes, width, height);
  const bool is_compressed = number(30, 4) != 0;
  if (!is_compressed) bytes.require(number(10, 4), width * height * number(28, 2) / 8);
  return {.format = ImageFormat::kBmp, .stored = size};
}

ImageHeader pnm_header(Bytes& bytes) {
  uint64_t at = 2;
  const auto letter = [&] { return static_cast<int>(bytes.number(at, 1)); };
  const auto next_number = [&] {
    for (bool comment = false; comment || std::isdigit(letter()) == 0; ++at) {
      comment = letter() == '#' || (comment && letter() != '\n');
    }
    uint64_t value = 0;
    for (; std::isdigit(letter()) != 0; ++at)
      value = std::min<uint64_t>(value * 10 + letter() - '0', UINT32_MAX);
    return value;
  };
  const uint64_t width = next_number();
  const ImageSize size = checked_size(bytes, width, next_number());
  const int bits = next_number() > 255 ? 16 : 8;
  bytes.require(at + 1, width * size.height * (bytes.holds(0, "P6") ? 3 : 1) * bits / 8);
  return {.format = ImageFormat::kPnm, .stored = size, .bits = bits};
}

ImageHeader any_header(Bytes& bytes) {
  if (bytes.size() == 0) bytes.refuse("is empty");
  if (bytes.holds(0, "\xff\xd8")) return jpeg_header(bytes);
  if (bytes.holds(0, "\x89PNG")) return png_header(bytes);
  if (bytes.holds(0, "RIFF") && bytes.holds(8, "WEBP")) return webp_header(bytes);
  for (const std::string_view magic : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (bytes.holds(0, magic)) return tiff_header(bytes);
  }
  if (bytes.holds(0, "BM")) return bmp_header(bytes);
  if (bytes.holds(0, "P5") || bytes.holds(0, "P6")) return pnm_header(bytes);
  if (bytes.holds(0, "GIF8")) bytes.refuse("is a GIF, which is not supported; convert it to PNG");
  if (bytes.holds(4, "ftyp"))
    bytes.refuse("is HEIC, AVIF or a video, which is not supported; convert it to JPEG");
  if (bytes.holds(0, "version https://git-lfs")) bytes.refuse("is a Git LFS pointer; run `git lfs pull`");
  bytes.refuse("is not a JPEG, PNG, WebP, TIFF, BMP, PGM or PPM image");
}

}  // namespace

ImageHeader read_image_header(const std::string& path) {
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  if (error) throw InputError("{}: {}", path, error.message());
  if (size > kMaxImageBytes) {
    throw InputError("{}: has {} bytes, and the limit for an image is {}", path, size, kMaxImageBytes);
  }
  std::ifstream file(path, std::ios::binary);
  Bytes bytes(path, file, size);
  return any_header(bytes);
}

ImageHeader parse_image_header(std::string_view contents, const std::string& path) {
  Bytes bytes(path, contents);
  return any_header(bytes);
}

std::vector<Problem> unread_parts(const ImageHeader& header, const std::string& path) {
  std::vector<Problem> parts;
  if (header.pages > 1) {
    parts.push_back(
        {path, "extra_pages", fmt::format("only the first of its {} pages is read", header.pages)});
  }
  if (header.extra_bands > 0) {
    parts.push_back(
        {path, "extra_bands",
         fmt::format("{} dropped, whether alpha or data such as infrared",
                     header.extra_bands == 1 ? "its last band is"
                                             : fmt::format("its last {} bands are", header.extra_bands))});
  }
  return parts;
}

}  // namespace frcnn
