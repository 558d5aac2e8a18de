#include "data/check/write_coco.h"

#include "common/error.h"
#include "data/check/json_text.h"
#include "data/formats/text_file.h"
#include "data/load_dataset.h"

namespace frcnn {
namespace {

constexpr std::string_view kOpening = R"({"info":{"description":"Written by frcnn check"},"licenses":[])";

std::string json_id(const Id& id) { return id.is_number ? id.text : json_string(id.text); }

// One entry a line, written in pieces.
class ListWriter {
 public:
  ListWriter(AtomicFile& file, std::string_view key) : file_(file), text_(fmt::format(",\n\"{}\":[", key)) {}

  void add(const std::string& entry) {
    constexpr size_t kPieceBytes = 1 << 20;
    text_ += count_++ == 0 ? "\n" : ",\n";
    text_ += entry;
    if (text_.size() < kPieceBytes) return;
    file_.write(text_);
    text_.clear();
  }
  size_t count() const { return count_; }
  void finish() { file_.write(text_ + "\n]"); }

 private:
  AtomicFile& file_;
  std::string text_;
  size_t count_ = 0;
};

void write_split(const Split& split, const std::vector<ClassInfo>& classes, const fs::path& path) {
  AtomicFile file(path);
  file.write(kOpening);
  ListWriter categories(file, "categories");
  for (const ClassInfo& entry : classes) {
    categories.add(fmt::format(R"({{"id":{},"name":{}}})", json_id(entry.id), json_string(entry.name)));
  }
  categories.finish();
  ListWriter images(file, "images");
  for (const ImageRecord& image : split.images) {
    images.add(fmt::format(R"({{"id":{},"file_name":{},"width":{},"height":{}}})", json_id(image.id),
                           json_string(image.path), image.size.width, image.size.height));
  }
  images.finish();
  ListWriter annotations(file, "annotations");
  for (const ImageRecord& image : split.images) {
    for (const Object& box : image.objects) {
      // pycocotools knows only crowds as boxes to ignore.
      annotations.add(fmt::format(
          R"({{"id":{},"image_id":{},"category_id":{},"bbox":[{},{},{},{}],"area":{},"iscrowd":{:d}{}}})",
          annotations.count() + 1, json_id(image.id), json_id(classes[box.label].id), box.x, box.y, box.width,
          box.height, box.area, box.ignored(), box.difficult ? R"(,"difficult":1)" : ""));
    }
  }
  annotations.finish();
  file.write("}\n");
  file.commit();
}

}  // namespace

void write_coco(const Dataset& dataset, const fs::path& folder) {
  const auto path_of = [&](const Split& split) { return folder / (split.name + ".json"); };
  for (const Split& split : dataset.splits) {
    if (!fs::exists(path_of(split)) || peek_text(path_of(split).string()).starts_with(kOpening)) continue;
    throw InputError("{}: exists, and `frcnn check` did not write it; choose another folder",
                     path_of(split).string());
  }
  for (const Split& split : dataset.splits) write_split(split, classes_of(dataset, split), path_of(split));
}

}  // namespace frcnn
