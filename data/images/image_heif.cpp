#include <algorithm>
#include <cmath>
#include <vector>

#include "common/error.h"
#include "common/files.h"
#include "data/files/module.h"
#include "data/images/decoders.h"
#include "data/images/heif/decoder.h"
#include "data/images/pixels.h"

namespace frcnn {
namespace {

// A box of ISO/IEC 14496-12, whose contents are read from the front.
class IsoBox {
 public:
  explicit IsoBox(const InputFile& file) : file_(&file), end_(file.size()) {}

  const std::string& type() const { return type_; }
  uint64_t type_offset() const { return type_offset_; }
  bool is_done() const { return end_ - at_ < 8; }

  uint64_t number(int bytes) {
    if (end_ - at_ < static_cast<uint64_t>(bytes)) refuse();
    uint64_t value = 0;
    file_->read_into(std::exchange(at_, at_ + bytes), bytes, &value);
    return __builtin_bswap64(value) >> (64 - 8 * bytes);
  }

  double fraction() {
    const double above = static_cast<int32_t>(number(4));
    return above / static_cast<double>(number(4));
  }

  IsoBox child() {
    IsoBox box = *this;
    uint64_t size = box.number(4);
    box.type_offset_ = box.at_;
    box.number(4);
    box.type_ = file_->read(box.type_offset_, 4);
    if (size <= 1) size = size == 1 ? box.number(8) : end_ - at_;
    file_->require_range(at_, size);
    if (size < box.at_ - at_ || size > end_ - at_) refuse();
    box.end_ = at_ += size;
    return box;
  }

  std::vector<IsoBox> children() {
    constexpr size_t kMostBoxes = 100'000;
    std::vector<IsoBox> boxes;
    while (!is_done() && boxes.size() < kMostBoxes) boxes.push_back(child());
    return boxes;
  }

  [[noreturn]] void refuse() const {
    throw InputError("{}: is truncated or corrupt, or holds no still image", file_->name());
  }

 private:
  const InputFile* file_;
  uint64_t at_ = 0;
  uint64_t end_;
  std::string type_;
  uint64_t type_offset_ = 0;
};

// The boxes inside `meta`.
std::vector<IsoBox> read_meta(const InputFile& file) {
  constexpr int kMostBoxes = 100;
  IsoBox top(file);
  std::vector<IsoBox> boxes;
  bool has_data = false;  // What follows both may be a camera's own.
  for (int seen = 0; seen < kMostBoxes && !top.is_done() && (boxes.empty() || !has_data); ++seen) {
    IsoBox box = top.child();
    has_data = has_data || box.type() == "mdat";
    if (box.type() != "meta") continue;
    box.number(4);
    boxes = box.children();
  }
  if (boxes.empty()) top.refuse();
  return boxes;
}

IsoBox find(const std::vector<IsoBox>& boxes, std::string_view type, const InputFile& file) {
  const auto found = std::ranges::find(boxes, type, &IsoBox::type);
  if (found == boxes.end()) IsoBox(file).refuse();
  return *found;
}

// In the order in which they apply.
std::vector<IsoBox> primary_properties(const std::vector<IsoBox>& meta, const InputFile& file) {
  IsoBox pitm = find(meta, "pitm", file);
  const uint64_t primary = pitm.number(pitm.number(4) >> 24 == 0 ? 2 : 4);
  std::vector<IsoBox> tables = find(meta, "iprp", file).children();
  const std::vector<IsoBox> all = find(tables, "ipco", file).children();
  for (IsoBox& ipma : tables) {
    if (ipma.type() != "ipma") continue;
    const uint64_t version_and_flags = ipma.number(4);
    const bool has_long_indices = (version_and_flags & 1) != 0;
    for (uint64_t items = ipma.number(4); items > 0; --items) {
      const bool is_primary = ipma.number(version_and_flags >> 24 == 0 ? 2 : 4) == primary;
      std::vector<IsoBox> own;
      for (uint64_t count = ipma.number(1); count > 0; --count) {
        const uint64_t index = has_long_indices ? ipma.number(2) & 0x7fff : ipma.number(1) & 0x7f;
        if (index >= 1 && index <= all.size()) own.push_back(all[index - 1]);
      }
      if (is_primary) return own;
    }
  }
  pitm.refuse();
}

// The crop, the turn and the mirror are applied here: libheif cannot report them before 1.16, nor mirror more
// than 8 bits.
struct Geometry {
  cv::Rect shown;  // of the decoded pixels
  int orientation;
};

Geometry read_geometry(const std::vector<IsoBox>& meta, const InputFile& file) {
  std::vector<IsoBox> properties = primary_properties(meta, file);
  IsoBox ispe = find(properties, "ispe", file);
  ispe.number(4);
  const uint64_t width = ispe.number(4);
  const uint64_t height = ispe.number(4);
  require_size_within_limits(width, height, file.name());
  const cv::Vec2d whole(static_cast<double>(width), static_cast<double>(height));
  cv::Vec2d size = whole;
  cv::Vec2d centre = whole / 2;
  cv::Matx22d turn = cv::Matx22d::eye();
  for (IsoBox& box : properties) {
    if (box.type() == "irot") {
      for (uint64_t left = box.number(1) & 3; left > 0; --left) turn = cv::Matx22d(0, 1, -1, 0) * turn;
    } else if (box.type() == "imir") {
      turn = cv::Matx22d(1, 0, 0, -1) * turn * ((box.number(1) & 1) != 0 ? -1.0 : 1.0);
    } else if (box.type() == "clap") {
      size = turn.t() * cv::Vec2d{box.fraction(), box.fraction()};
      size = {std::abs(size[0]), std::abs(size[1])};
      centre += turn.t() * cv::Vec2d{box.fraction(), box.fraction()};
    }
  }
  for (int axis = 0; axis < 2; ++axis) {
    if (!(size[axis] >= 1 && std::abs(2 * centre[axis] - whole[axis]) + size[axis] <= whole[axis] + 1))
      ispe.refuse();
  }
  const cv::Rect shown(cvFloor(centre[0] - size[0] / 2), cvFloor(centre[1] - size[1] / 2), cvRound(size[0]),
                       cvRound(size[1]));
  const cv::Rect inside = shown & cv::Rect(0, 0, cvRound(whole[0]), cvRound(whole[1]));
  if (inside.empty()) ispe.refuse();
  return {inside, orientation_of(turn)};
}

// Alpha, depth, thumbnails and metadata are not used, and for the way in which iOS 18 links them, libheif
// before 1.18 refuses the whole photo. It passes over links of an unknown type.
void unlink_side_items(const std::vector<IsoBox>& meta, std::string& bytes) {
  for (IsoBox iref : meta) {
    if (iref.type() != "iref") continue;
    iref.number(4);
    for (const IsoBox& link : iref.children()) {
      const bool is_aside = link.type() == "auxl" || link.type() == "cdsc" || link.type() == "thmb";
      if (is_aside && link.type_offset() + 4 <= bytes.size()) bytes.replace(link.type_offset(), 4, "free");
    }
  }
}

bool has_brand(std::string_view head, std::initializer_list<std::string_view> brands) {
  if (head.size() < 12 || head.substr(4, 4) != "ftyp") return false;
  const size_t end = std::min<size_t>(head.size(), static_cast<uint8_t>(head[3]));
  for (size_t at = 8; at + 4 <= end; at += 4) {
    if (std::ranges::count(brands, head.substr(at, 4)) > 0) return true;
  }
  return false;
}

}  // namespace

bool is_heif(std::string_view head) { return has_brand(head, {"mif1", "mif2", "heic", "heix", "avif"}); }
bool is_heif_sequence(std::string_view head) { return has_brand(head, {"msf1", "avis"}); }

ImageHeader read_heif_header(const std::string& path) {
  const InputFile file(path);
  const Geometry geometry = read_geometry(read_meta(file), file);
  return {.format = ImageFormat::kHeif,
          .stored = {geometry.shown.height, geometry.shown.width},
          .orientation = geometry.orientation};
}

cv::Mat decode_heif(std::string& bytes, const std::string& path) {
  constexpr Module kModule{"libfrcnn_heif.so", "HEIC and AVIF need libheif"};
  const InputFile file(path);
  const std::vector<IsoBox> meta = read_meta(file);
  const cv::Rect shown = read_geometry(meta, file).shown;
  unlink_side_items(meta, bytes);
  HeifPixels pixels;
  kModule.function<decltype(frcnn_decode_heif)>("frcnn_decode_heif", path)(bytes, path, pixels);
  if (shown.br().x > pixels.rgb.cols || shown.br().y > pixels.rgb.rows)
    throw InputError("{}: is corrupt: it has fewer pixels than its header says", path);
  const cv::Mat rgb = to_ordinary_colours(pixels.rgb(shown), pixels.bits, pixels.colours);
  return rgb.isContinuous() ? rgb : rgb.clone();
}

}  // namespace frcnn
