#include <algorithm>
#include <cmath>
#include <set>
#include <unordered_map>
#include <utility>

#include "common/text.h"
#include "data/formats/coco_entries.h"
#include "data/formats/locate.h"
#include "data/formats/readers.h"
#include "data/formats/text_file.h"
#include "data/limits.h"

namespace frcnn {
namespace {

struct Category {
  CocoCategory entry;
  bool listed = false;
  size_t boxes = 0;
  int label = -1;
};

// One file. Its three lists may come in any order, so an id gets its slot wherever it is first seen.
class CocoFile {
 public:
  CocoFile(Draft& draft, const std::string& path) : draft_(draft), path_(path) {
    visit_coco_entries(path, draft.problems,
                       {.image = [&](CocoImage image) { add_image(std::move(image)); },
                        .category = [&](CocoCategory category) { add_category(std::move(category)); },
                        .annotation = [&](const CocoAnnotation& annotation) { add_annotation(annotation); }});
  }

  DraftSplit take_split() {
    DraftSplit split;
    assign_labels(split);
    split.images.reserve(listed_.size());
    for (const size_t slot : listed_) {
      std::vector<Object>& objects = images_[slot].record.objects;
      for (Object& object : objects) object.label = categories_[object.label].label;
      std::erase_if(objects, [](const Object& object) { return object.label < 0; });
      objects.shrink_to_fit();
      split.images.push_back(std::exchange(images_[slot], {}));
    }
    for (const DraftImage& image : images_) {
      if (image.record.id.text.empty()) continue;
      draft_.note(path_, "unlisted_image",
                  "{} annotations name image {}, which the file does not list; dropped",
                  image.record.objects.size(), excerpt(image.record.id.text));
    }
    if (from_polygons_ > 0) {
      draft_.note(path_, "shape_as_box", "{} annotations have no 'bbox'; their polygons' bounds are used",
                  from_polygons_);
    }
    return split;
  }

 private:
  size_t image_slot(const Id& id) {
    const auto [found, is_new] = image_slots_.try_emplace(id.text, images_.size());
    if (is_new) images_.push_back({.record = {.id = id}, .source = path_});
    return found->second;
  }

  int category_slot(const Id& id) {
    const auto [found, is_new] = category_slots_.try_emplace(id.text, static_cast<int>(categories_.size()));
    if (is_new) categories_.push_back({.entry = {id, id.text}});
    if (categories_.size() > kMaxClasses)
      throw InputError("{}: is past the limit of {} classes", path_, kMaxClasses);
    return found->second;
  }

  void add_image(CocoImage entry) {
    const size_t slot = image_slot(entry.id);
    DraftImage& image = images_[slot];
    if (entry.file_name.empty()) entry.file_name = entry.id.text;
    if (!image.written.empty()) {
      if (image.written != entry.file_name || image.record.size != entry.size) {
        throw InputError("{}: the images '{}' and '{}' both have the id {}; give each its own", path_,
                         excerpt(image.written), excerpt(entry.file_name), excerpt(entry.id.text));
      }
      draft_.note(path_, "repeated_image", "image {} is listed again; read once", excerpt(entry.id.text));
      return;
    }
    image.record.id = std::move(entry.id);
    image.record.size = entry.size;
    image.written = std::move(entry.file_name);
    listed_.push_back(slot);
  }

  void add_category(CocoCategory entry) {
    const int slot = category_slot(entry.id);
    Category& category = categories_[slot];
    if (category.listed && category.entry.name != entry.name) {
      throw InputError("{}: the categories '{}' and '{}' both have the id {}; give each its own", path_,
                       excerpt(category.entry.name), excerpt(entry.name), excerpt(entry.id.text));
    }
    category.entry = std::move(entry);
    category.listed = true;
  }

  void add_annotation(const CocoAnnotation& annotation) {
    ++annotations_;
    Object object = annotation.object;
    object.label = category_slot(annotation.category_id);
    ++categories_[object.label].boxes;
    if (annotation.from_polygon && std::isfinite(object.x)) ++from_polygons_;
    const size_t slot = image_slot(annotation.image_id);
    draft_.add_object(images_[slot], object, [&] {
      return fmt::format(
          "annotation {} of image {}",
          annotation.id.text.empty() ? fmt::format("number {}", annotations_) : annotation.id.text,
          excerpt(annotation.image_id.text));
    });
  }

  // By id, numbers by value, so that the order of the file's lists changes nothing.
  std::vector<Category*> categories_in_order() {
    std::vector<Category*> order;
    order.reserve(categories_.size());
    for (Category& category : categories_) order.push_back(&category);
    std::ranges::sort(order, {}, [](const Category* category) {
      const std::string_view id = category->entry.id.text;
      return std::pair(parse_integer(id).value_or(INT64_MAX), id);
    });
    return order;
  }

  void assign_labels(DraftSplit& split) {
    const bool has_list = std::ranges::any_of(categories_, &Category::listed);
    if (!has_list && !categories_.empty()) {
      draft_.note(path_, "unnamed_classes", "lists no categories; the classes are named by their ids");
    }
    std::set<std::string> parents;
    for (const Category& category : categories_) parents.insert(category.entry.supercategory);
    for (Category* category : categories_in_order()) {
      const auto& [id, name, supercategory] = category->entry;
      if (has_list && !category->listed) {
        draft_.note(path_, "unlisted_category",
                    "{} annotations name category {}, which the file does not list; dropped", category->boxes,
                    excerpt(id.text));
      } else if (category->boxes == 0 && parents.contains(name) && supercategory != name) {
        draft_.note(path_, "unused_parent_category", "'{}' (id {}) only groups other categories; left out",
                    name, id.text);
      } else {
        category->label = draft_.label_of(name, path_);
        const auto [first, is_new] = split.class_ids.emplace(category->label, id);
        if (draft_.classes[category->label].id.text.empty()) draft_.classes[category->label].id = id;
        if (is_new) continue;
        draft_.note(path_, "merged_classes", "the categories {} and {} are both called '{}'; read as one",
                    first->second.text, id.text, name);
      }
    }
  }

  Draft& draft_;
  const std::string& path_;
  std::vector<DraftImage> images_;
  std::unordered_map<std::string, size_t> image_slots_;
  std::vector<size_t> listed_;
  std::vector<Category> categories_;
  std::unordered_map<std::string, int> category_slots_;
  size_t annotations_ = 0;
  size_t from_polygons_ = 0;
};

}  // namespace

void read_coco(Draft& draft, const Layout& layout) {
  const std::map<std::string, std::string> files = split_files(draft, layout);
  for (const char* name : kSplitNames) {
    if (!files.contains(name)) continue;
    const std::string& file = files.at(name);
    draft.try_file(file, [&] { draft.splits[name] = CocoFile(draft, file).take_split(); });
    locate_images(draft, draft.splits[name].images, file, name);
  }
}

}  // namespace frcnn
