#include "data/images/image_header.h"

#include <algorithm>
#include <array>
#include <cctype>

#include "common/error.h"
#include "common/files.h"
#include "data/files/limits.h"
#include "data/files/listing.h"
#include "data/files/paths.h"
#include "data/images/decoders.h"
#include "data/images/pixels.h"

namespace frcnn {
namespace {

using std::string_view_literals::operator""sv;

constexpr uint64_t kHeadBytes = 256;

// Fields at fixed places in a file.
struct Bytes : InputFile {
  using InputFile::InputFile;

  bool has(uint64_t offset, uint64_t count) const { return offset <= size() && count <= size() - offset; }
  bool holds(uint64_t offset, std::string_view word) const {
    return has(offset, word.size()) && read(offset, word.size()) == word;
  }
  [[noreturn]] void refuse(std::string_view cause) const { throw InputError("{}: {}", name(), cause); }

  uint64_t little(uint64_t offset, size_t count) const {
    uint64_t value = 0;
    read_into(offset, count, &value);
    return value;
  }
  uint64_t big(uint64_t offset, size_t count) const {
    return __builtin_bswap64(little(offset, count)) >> (64 - 8 * count);
  }
};

ImageSize checked_size(const Bytes& bytes, uint64_t width, uint64_t height) {
  if (width == 0 || height == 0) bytes.refuse("is corrupt: its header gives it no pixels");
  require_size_within_limits(width, height, bytes.name());
  return {static_cast<int>(height), static_cast<int>(width)};
}

// The size of an EXIF block is limited to that of a JPEG's segment.
int orientation_at(const Bytes& bytes, uint64_t offset, uint64_t size) {
  return bytes.has(offset, size) ? orientation_in(bytes.read(offset, std::min<uint64_t>(size, UINT16_MAX)))
                                 : 1;
}

ImageHeader within_limits(const Bytes& bytes, const ImageHeader& header) {
  checked_size(bytes, header.stored.width, header.stored.height);
  return header;
}

ImageHeader png_header(const Bytes& bytes) {
  ImageHeader header{.format = ImageFormat::kPng,
                     .stored = checked_size(bytes, bytes.big(16, 4), bytes.big(20, 4)),
                     .bits = bytes.big(24, 1) == 16 ? 16 : 8};
  for (uint64_t at = 8; !bytes.holds(at + 4, "IDAT"); at += 12 + bytes.big(at, 4)) {
    if (bytes.holds(at + 4, "eXIf")) header.orientation = orientation_at(bytes, at + 8, bytes.big(at, 4));
    if (bytes.holds(at + 4, "acTL")) header.pages = static_cast<int>(bytes.big(at + 8, 4) & INT32_MAX);
  }
  return header;
}

ImageHeader webp_header(const Bytes& bytes) {
  constexpr uint64_t kSideMask = 0x3fff;
  ImageHeader header{.format = ImageFormat::kWebp};
  const uint64_t end = 8 + bytes.little(4, 4);
  bytes.require_range(0, end);
  if (bytes.holds(12, "VP8X")) {
    header.stored = checked_size(bytes, bytes.little(24, 3) + 1, bytes.little(27, 3) + 1);
  } else if (bytes.holds(12, "VP8L")) {
    const uint64_t sides = bytes.little(21, 4);
    header.stored = checked_size(bytes, (sides & kSideMask) + 1, (sides >> 14 & kSideMask) + 1);
  } else {
    header.stored = checked_size(bytes, bytes.little(26, 2) & kSideMask, bytes.little(28, 2) & kSideMask);
  }
  for (uint64_t at = 12; at + 8 <= end; at += 8 + (bytes.little(at + 4, 4) + 1) / 2 * 2) {
    if (bytes.holds(at, "ANIM")) bytes.refuse("is an animation; save its frames as separate images");
    if (bytes.holds(at, "EXIF")) header.orientation = orientation_at(bytes, at + 8, bytes.little(at + 4, 4));
  }
  return header;
}

ImageHeader bmp_header(const Bytes& bytes) {
  const bool is_os2 = bytes.little(14, 4) == 12;
  if (is_os2)
    return {.format = ImageFormat::kBmp,
            .stored = checked_size(bytes, bytes.little(18, 2), bytes.little(20, 2))};
  const uint64_t width = bytes.little(18, 4);
  const uint64_t height =
      std::abs(int64_t{static_cast<int32_t>(bytes.little(22, 4))});  // negative if top-down
  const ImageSize size = checked_size(bytes, width, height);
  const bool is_compressed = bytes.little(30, 4) != 0;
  if (!is_compressed) bytes.require_range(bytes.little(10, 4), width * height * bytes.little(28, 2) / 8);
  return {.format = ImageFormat::kBmp, .stored = size};
}

ImageHeader pnm_header(const Bytes& bytes) {
  uint64_t at = 2;
  const auto letter = [&] { return static_cast<int>(bytes.big(at, 1)); };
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
  bytes.require_range(at + 1, width * size.height * (bytes.holds(0, "P6") ? 3 : 1) * bits / 8);
  return {.format = ImageFormat::kPnm, .stored = size, .bits = bits, .pixels_at = at + 1};
}

// A dataset has one such file for each image, and opening them all would double the time of reading it.
bool is_named_as_annotations(std::string_view path) {
  constexpr std::array kExtensions{"txt", "xml", "json"};
  return std::ranges::count(kExtensions, extension_of(path)) > 0;
}

// Such as a.jpg~, a.jpg.bak, a.jpg_original and a.tif.ovr.
bool extends_an_images_name(std::string_view path) {
  for (size_t end = path.size() - name_of(path).size() + 1; end < path.size(); ++end) {
    const std::string_view start = path.substr(0, end);
    if (has_image_extension(start) && is_file(std::string(start))) return true;
  }
  return false;
}

// Such as a camera's thumbnail a.THM beside a.JPG, which would get its labels.
bool is_beside_an_image(std::string_view path) {
  const std::string stem = resolve_path(parent_of(path), stem_of(path)) + ".";
  return std::ranges::any_of(kUsualImageExtensions, [&](std::string extension) {
    if (is_file(stem + extension)) return true;
    std::ranges::transform(extension, extension.begin(),
                           [](char letter) { return static_cast<char>(letter - 'a' + 'A'); });
    return is_file(stem + extension);
  });
}

}  // namespace

std::optional<ImageFormat> image_format_of(std::string_view head) {
  if (head.starts_with("\xff\xd8")) return ImageFormat::kJpeg;
  if (head.starts_with("\x89PNG")) return ImageFormat::kPng;
  if (head.starts_with("RIFF") && head.find("WEBP") == 8) return ImageFormat::kWebp;
  for (const std::string_view magic : {"II*\0"sv, "MM\0*"sv, "II+\0"sv, "MM\0+"sv}) {
    if (head.starts_with(magic)) return ImageFormat::kTiff;
  }
  if (head.starts_with("BM")) return ImageFormat::kBmp;
  if (head.starts_with("P5") || head.starts_with("P6")) return ImageFormat::kPnm;
  return is_heif(head) ? std::optional(ImageFormat::kHeif) : std::nullopt;
}

bool holds_an_image(const std::string& path) {
  const Bytes bytes(path);
  const std::optional<ImageFormat> format = image_format_of(bytes.head(kHeadBytes));
  // Any text may begin with the two letters of BMP, PGM and PPM.
  if (format != ImageFormat::kBmp && format != ImageFormat::kPnm && format != ImageFormat::kTiff)
    return format.has_value();
  if (format == ImageFormat::kBmp) return bytes.holds(15, "\0\0\0"sv);  // of its header's size
  try {
    return !(format == ImageFormat::kTiff ? read_tiff_header(path) : pnm_header(bytes)).is_preview;
  } catch (const InputError&) {
    return false;
  }
}

bool is_image_name(std::string_view path) {
  if (has_image_extension(path)) return true;
  if (!path.starts_with('/') || is_named_as_annotations(path) || extends_an_images_name(path)) return false;
  try {
    return holds_an_image(std::string(path)) && !is_beside_an_image(path);
  } catch (const InputError&) {
    return false;
  }
}

ImageHeader read_image_header(const std::string& path) {
  const Bytes bytes(path);
  if (bytes.size() > kMaxImageBytes)
    bytes.refuse(fmt::format("has {} bytes, and the limit for an image is {}", bytes.size(), kMaxImageBytes));
  if (bytes.size() == 0) bytes.refuse("is empty");
  const std::optional<ImageFormat> format = image_format_of(bytes.head(kHeadBytes));
  if (format == ImageFormat::kJpeg) return within_limits(bytes, read_jpeg_header(path));
  if (format == ImageFormat::kPng) return png_header(bytes);
  if (format == ImageFormat::kWebp) return webp_header(bytes);
  if (format == ImageFormat::kTiff) return within_limits(bytes, read_tiff_header(path));
  if (format == ImageFormat::kBmp) return bmp_header(bytes);
  if (format == ImageFormat::kPnm) return pnm_header(bytes);
  if (format == ImageFormat::kHeif) return read_heif_header(path);
  if (bytes.holds(0, "GIF8")) bytes.refuse("is a GIF, which is not supported; convert it to PNG");
  if (bytes.holds(0, "version https://git-lfs")) bytes.refuse("is a Git LFS pointer; run `git lfs pull`");
  bytes.refuse("is not a JPEG, PNG, WebP, HEIC, AVIF, TIFF, BMP, PGM or PPM image");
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
