#include <algorithm>
#include <cmath>
#include <deque>
#include <set>
#include <unordered_map>
#include <utility>

#include "common/text.h"
#include "data/dataset/keypoints.h"
#include "data/files/limits.h"
#include "data/formats/readers/coco_entries.h"
#include "data/formats/readers/readers.h"
#include "data/formats/support/locate.h"
#include "data/formats/syntax/text_file.h"

namespace frcnn {
namespace {

// Numbers ids from 0, in the order in which they are first seen.
class Slots {
 public:
  uint32_t slot_of(const std::string& id) {
    uint32_t& entry = entry_of(id);
    if (entry == 0) entry = ++count_;
    return entry - 1;
  }

 private:
  // Most ids are small numbers, for which a table stays in the cache where a hash map would not.
  uint32_t& entry_of(const std::string& id) {
    constexpr size_t kMostDigits = 7;
    const auto is_digit = [](char letter) { return letter >= '0' && letter <= '9'; };
    if (id.size() > kMostDigits || id.starts_with('0') || !std::ranges::all_of(id, is_digit))
      return others_[id];
    size_t number = 0;
    for (const char digit : id) number = 10 * number + (digit - '0');
    if (number >= small_.size()) small_.resize(number + 1);
    return small_[number];
  }

  std::vector<uint32_t> small_;  // Both hold the slot plus 1.
  std::unordered_map<std::string, uint32_t> others_;
  uint32_t count_ = 0;
};

struct Category {
  CocoCategory entry;
  bool listed = false;
  size_t boxes = 0;
  int label = -1;
  size_t most_keypoints = 0;  // of an annotation
  std::vector<int> places;    // of its keypoints in the draft's
};

// One file. Its three lists may come in any order, so an id gets its slot wherever it is first seen.
class CocoFile {
 public:
  CocoFile(Draft& draft, const std::string& path) : draft_(draft), path_(path) {
    writer_ = visit_coco_entries(
        path, draft,
        {.image = [&](CocoImage image) { add_image(std::move(image)); },
         .category = [&](CocoCategory category) { add_category(std::move(category)); },
         .annotation = [&](const CocoAnnotation& annotation) { add_annotation(annotation); }});
  }

  DraftSplit take_split() {
    DraftSplit split;
    assign_labels(split);
    hand_boxes_to_images();
    for (size_t slot = 0; slot < images_.size(); ++slot) {
      if (!images_[slot].written.empty()) continue;
      draft_.note(path_, "unlisted_image",
                  "{} annotations name image {}, which the file does not list; dropped", box_counts_[slot],
                  excerpt(images_[slot].record.id.text));
    }
    federate_images();
    for (DraftImage& image : images_) image.boxes_are_upright = writer_.is_label_studio;
    split.images.reserve(listed_.size());
    for (const size_t slot : listed_) split.images.push_back(std::move(images_[slot]));
    draft_.note_shapes(path_, counts_);
    note_masks();
    return split;
  }

 private:
  uint32_t image_slot(const Id& id) {
    const uint32_t slot = image_slots_.slot_of(id.text);
    if (slot < box_counts_.size()) return slot;
    images_.push_back({.record = {.id = id}, .source = path_});
    box_counts_.push_back(0);
    return slot;
  }

  int category_slot(const Id& id) {
    const uint32_t slot = category_slots_.slot_of(id.text);
    if (slot == kMaxClasses) throw InputError("{}: is past the limit of {} classes", path_, kMaxClasses);
    if (slot == categories_.size()) categories_.push_back({.entry = {id, id.text}});
    return static_cast<int>(slot);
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
    if (entry.absent) federated_.emplace_back(slot, std::move(entry));
  }

  void add_category(CocoCategory entry) {
    if (entry.name.empty()) {
      entry.name = entry.id.text;
      draft_.note(path_, "unnamed_classes", "category {} has no name; its id is used", excerpt(entry.name));
    }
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
    ShapeFields fields = annotation.fields;
    if (fields.crowd && annotation.is_runs && draft_.options.crowds == Crowds::kAuto) {
      ++(annotation.is_from_cvat ? cvat_masks_ : crowd_masks_);
      fields.crowd = !annotation.is_from_cvat;
    }
    if (!draft_.apply(fields, object, counts_)) return;
    if (std::isfinite(annotation.area) && annotation.area >= 0) object.area = annotation.area;
    object.label = category_slot(annotation.category_id);
    ++categories_[object.label].boxes;
    const uint32_t slot = image_slot(annotation.image_id);
    const auto id = [&] {
      return annotation.id.text.empty() ? fmt::format("number {}", annotations_)
                                        : excerpt(annotation.id.text);
    };
    const auto where = [&] {
      return fmt::format("annotation {} of image {}", id(), excerpt(annotation.image_id.text));
    };
    if (!draft_.admits(object, ++box_counts_[slot], path_, where)) return;
    if (annotation.has_mask) {
      draft_.add_mask(object, path_, where, [&] {
        Segmentation mask = annotation.mask.checked();
        mask.id = id();
        return mask;
      });
    }
    if (!std::ranges::all_of(annotation.keypoints, [](double value) { return value == 0; })) {
      draft_.add_keypoints(object, path_, where, [&] { return annotation.keypoints; });
      size_t& most = categories_[object.label].most_keypoints;
      if (object.shape) most = std::max(most, object.shape->keypoints.size());
    }
    boxes_.emplace_back(std::move(object), slot);
  }

  // CVAT and supervision set `iscrowd` to say that a shape is stored as a mask. In COCO itself one in 80 is a
  // crowd.
  void note_masks() {
    if (cvat_masks_ > 0) {
      draft_.note(path_, "masks_as_crowds",
                  "{} masks are marked iscrowd, as CVAT marks every mask; read as objects. "
                  "data.crowds=ignored takes them as crowds",
                  cvat_masks_);
    }
    if (crowd_masks_ > 1 && 10 * crowd_masks_ > annotations_) {
      draft_.note(path_, "masks_as_crowds",
                  "{} of {} annotations are masks marked iscrowd, and are not learnt; if each is one object, "
                  "set data.crowds=objects",
                  crowd_masks_, annotations_);
    }
  }

  void federate_images() {
    if (federated_.empty()) return;
    std::unordered_map<std::string, int> labels;
    for (const Category& category : categories_) {
      if (category.label >= 0) labels[category.entry.id.text] = category.label;
    }
    const auto labels_of = [&](const std::vector<Id>& ids) {
      std::vector<int> known;
      for (const Id& id : ids) {
        if (const auto found = labels.find(id.text); found != labels.end()) known.push_back(found->second);
      }
      return known;
    };
    for (const auto& [slot, entry] : federated_) {
      images_[slot].record.coverage = std::make_shared<const Coverage>(
          Coverage{labels_of(entry.absent.value_or(std::vector<Id>())), labels_of(entry.incomplete)});
    }
    draft_.note(path_, "federated_labels",
                "is federated, as LVIS is: a class that was not looked for in an image is neither taught as "
                "background there nor scored");
  }

  // An image's annotations are scattered over the file. Sorting them in while parsing would wait for the
  // memory at each one; in this short loop the waits overlap.
  void hand_boxes_to_images() {
    std::vector<std::vector<Object>> objects(images_.size());
    for (size_t slot = 0; slot < objects.size(); ++slot) objects[slot].reserve(box_counts_[slot]);
    for (auto& [object, slot] : std::exchange(boxes_, {})) {
      const Category& category = categories_[object.label];
      object.label = category.label;
      if (object.label < 0) continue;
      place_keypoints(object, category, images_[slot].record.id);
      objects[slot].push_back(std::move(object));
    }
    for (size_t slot = 0; slot < objects.size(); ++slot)
      images_[slot].record.objects = std::move(objects[slot]);
  }

  void place_keypoints(Object& object, const Category& category, const Id& image) {
    if (!object.shape || object.shape->keypoints.empty()) return;
    const size_t count = object.shape->keypoints.size();
    if (count == category.places.size())
      return move_keypoints(object, category.places, draft_.skeleton.size());
    draft_.note(path_, kInvalidKeypoints,
                "an annotation of image {} has {} keypoints, but '{}' has {}; they are not learnt",
                excerpt(image.text), count, excerpt(category.entry.name), category.places.size());
    move_keypoints(object, std::vector(count, -1), 0);
  }

  void add_skeleton(Category& category) {
    const Skeleton& own = category.entry.skeleton;
    try {
      category.places = merge_skeleton(
          draft_.skeleton,
          own.names.empty() ? numbered_skeleton(static_cast<int>(category.most_keypoints)) : own);
    } catch (const InputError& error) {
      if (draft_.use.keypoints == ShapeUse::kNeeded) throw;
      draft_.note(path_, kInvalidKeypoints, "{}", error.what());
    }
  }

  // By id, numbers by value, so that the order of the file's lists changes nothing.
  std::vector<Category*> categories_in_order() {
    std::vector<Category*> order;
    order.reserve(categories_.size());
    for (Category& category : categories_) order.push_back(&category);
    std::ranges::sort(order, {}, [](const Category* category) {
      const std::string_view id = category->entry.id.text;
      return std::tuple(parse_integer(id).value_or(INT64_MAX), is_digits(id) ? id.size() : SIZE_MAX, id);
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
      const auto& [id, name, supercategory, skeleton] = category->entry;
      if (has_list && !category->listed) {
        draft_.note(path_, "unlisted_category",
                    "{} annotations name category {}, which the file does not list; dropped", category->boxes,
                    excerpt(id.text));
      } else if (category->boxes == 0 && parents.contains(name) && supercategory != name) {
        draft_.note(path_, "unused_parent_category", "'{}' (id {}) only groups other categories; left out",
                    name, id.text);
      } else {
        category->label = draft_.label_of(name, path_);
        add_skeleton(*category);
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
  Slots image_slots_;
  std::vector<uint32_t> box_counts_;
  std::deque<std::pair<Object, uint32_t>> boxes_;  // with their images' slots; labels are categories' slots
  std::vector<size_t> listed_;
  std::vector<Category> categories_;
  Slots category_slots_;
  size_t annotations_ = 0;
  size_t cvat_masks_ = 0;
  size_t crowd_masks_ = 0;
  ShapeCounts counts_;
  CocoWriter writer_;
  std::vector<std::pair<size_t, CocoImage>> federated_;  // with their slots
};

}  // namespace

void read_coco(Draft& draft, const Layout& layout) {
  for (const auto& [name, file] : split_files(draft, layout)) {
    draft.try_file(file, [&] { draft.splits[name] = CocoFile(draft, file).take_split(); });
    locate_images(draft, draft.splits[name].images, file, name);
  }
}

}  // namespace frcnn
