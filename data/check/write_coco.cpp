#include "data/check/write_coco.h"

#include "common/encoding.h"
#include "common/error.h"
#include "common/text.h"
#include "data/dataset/classes.h"
#include "data/files/portable_names.h"

namespace frcnn {
namespace {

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

// As LVIS lists them.
std::string coverage_fields(const ImageRecord& image, const std::vector<ClassInfo>& classes) {
  if (!image.coverage) return {};
  std::vector<int> absent = image.coverage->searched;
  for (const Object& object : image.objects) std::erase(absent, object.label);
  const auto ids_of = [&](const std::vector<int>& labels) {
    std::vector<std::string> ids;
    ids.reserve(labels.size());
    for (const int label : labels) ids.push_back(classes[label].id.json());
    return join(ids, ",");
  };
  return fmt::format(R"(,"neg_category_ids":[{}],"not_exhaustive_category_ids":[{}])", ids_of(absent),
                     ids_of(image.coverage->incomplete));
}

void write_split(const Split& split, const std::vector<ClassInfo>& classes, const fs::path& path) {
  AtomicFile file(path);
  file.write(kWrittenByCheck);
  ListWriter categories(file, "categories");
  for (const ClassInfo& entry : classes) {
    categories.add(fmt::format(R"({{"id":{},"name":{}}})", entry.id.json(), json_string(entry.name)));
  }
  categories.finish();
  ListWriter images(file, "images");
  for (const ImageRecord& image : split.images) {
    images.add(fmt::format(R"({{"id":{},"file_name":{},"width":{},"height":{}{}}})", image.id.json(),
                           json_string(is_utf8(image.path) ? image.path : escaped_path(image.path)),
                           image.size.width, image.size.height, coverage_fields(image, classes)));
  }
  images.finish();
  ListWriter annotations(file, "annotations");
  for (const ImageRecord& image : split.images) {
    for (const Object& box : image.objects) {
      // pycocotools knows only crowds as boxes to ignore.
      annotations.add(fmt::format(
          R"({{"id":{},"image_id":{},"category_id":{},"bbox":[{},{},{},{}],"area":{},"iscrowd":{:d}{}}})",
          annotations.count() + 1, image.id.json(), classes[box.label].id.json(), box.x, box.y, box.width,
          box.height, box.area, box.ignored(), box.difficult ? R"(,"difficult":1)" : ""));
    }
  }
  annotations.finish();
  file.write("}\n");
  file.commit();
}

}  // namespace

void write_coco(const Dataset& dataset, const fs::path& folder) {
  for (const Split& split : dataset.splits)
    write_split(split, classes_of(dataset, split), coco_file(folder, split));
}

}  // namespace frcnn
