#include <pugixml.hpp>

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <utility>

#include "common/text.h"
#include "data/dataset/folder_names.h"
#include "data/files/limits.h"
#include "data/files/paths.h"
#include "data/formats/readers/cvat_mask.h"
#include "data/formats/readers/cvat_skeleton.h"
#include "data/formats/readers/readers.h"
#include "data/formats/support/bounds.h"
#include "data/formats/support/draft.h"
#include "data/formats/support/locate.h"
#include "data/formats/support/masks.h"
#include "data/formats/syntax/text_file.h"
#include "data/formats/syntax/xml_file.h"
#include "data/images/image_header.h"

namespace frcnn {
namespace {

bool is_before_by_number(const std::string& a, const std::string& b) {
  const auto padded = [](const std::string& name) {
    constexpr size_t kDigits = 20;
    std::string text;
    for (size_t at = 0; at < name.size();) {
      const size_t digits = std::min(name.find_first_not_of("0123456789", at), name.size()) - at;
      if (digits > 0 && digits < kDigits) text.append(kDigits - digits, '0');
      text.append(name, at, std::max<size_t>(digits, 1));
      at += std::max<size_t>(digits, 1);
    }
    return text;
  };
  return padded(a) < padded(b);
}

std::vector<std::string> images_of_task(Draft& draft, const std::string& path) {
  index_images(draft, draft.folder);
  const std::string given =
      draft.options.images.empty() ? "" : resolve_path(draft.folder, draft.options.images);
  for (const std::string& folder : {given.empty() ? std::string(parent_of(path)) : given, draft.folder}) {
    std::vector<std::string> files = draft.files.under(folder);
    std::erase_if(files, std::not_fn(is_image_name));
    if (!files.empty()) return files;
  }
  return {};
}

// "CVAT for video" has only the numbers of its frames. Names each of `frames` of the file `path`:
// frame_000000, as CVAT saves them, or after the image at its place among the task's own. InputError, with
// both sides, if there are other images and their order is in doubt.
void name_frames(Draft& draft, const std::string& path, pugi::xml_node root,
                 std::map<int64_t, DraftImage>& frames) {
  for (auto& [number, frame] : frames) frame.written = fmt::format("frame_{:06}", number);
  std::vector<std::string> images = images_of_task(draft, path);
  const auto is_saved = [&](const auto& entry) {
    return std::ranges::any_of(draft.files.with_stem(entry.second.written), is_image_name);
  };
  const bool lists_images = !root.child("image").empty();
  if (images.empty() || frames.empty() || lists_images || std::ranges::any_of(frames, is_saved)) return;

  const pugi::xml_node meta = root.child("meta");
  const pugi::xml_node task = meta.child("job").empty() ? meta.child("task") : meta.child("job");
  const int64_t size = parse_integer(child_text(task, "size")).value_or(-1);
  const int64_t first = std::max<int64_t>(0, parse_integer(child_text(task, "start_frame")).value_or(0));
  // A video's frames go by number. A task of images may have been sorted by number or by letter.
  if (child_text(task, "mode") == "interpolation") std::ranges::stable_sort(images, is_before_by_number);
  std::string doubt;
  if (!std::ranges::is_sorted(images, is_before_by_number))
    doubt = "whose order could be by letter or by number";
  if (size != std::ssize(images) || frames.begin()->first < first || frames.rbegin()->first - first >= size)
    doubt = "which are not one for each of the task's frames";
  if (!doubt.empty()) {
    throw InputError(
        "{}: its tracks name frames by number, such as {}, but the folder has {} images such as {}, {}; "
        "export the task as 'CVAT for images', or with its images",
        path, frames.begin()->second.written, images.size(), name_of(images.front()), doubt);
  }
  for (auto& [number, frame] : frames) frame.written = images[number - first];
  draft.note(path, "resolved_path", "its frames are taken to be the {} images in order of name, from {} on",
             size, name_of(images.front()));
}

// One file of "CVAT for images 1.1" or "CVAT for video 1.1".
class CvatFile {
 public:
  CvatFile(Draft& draft, const std::string& path, std::string split)
      : draft_(draft), path_(path), split_(std::move(split)), xml_(path, kMaxWholeTextBytes, draft.texts) {
    if (!is_named(xml_.root(), "annotations")) {
      throw InputError("{}: is not CVAT XML: it starts with <{}>", path, excerpt(xml_.root().name()));
    }
    for (const pugi::xml_node owner : xml_.root().child("meta").children()) {
      for (const pugi::xml_node label : owner.child("labels").children("label")) declare(label);
    }
    if (draft.use.keypoints == ShapeUse::kNeeded) skeletons_.emplace(draft, xml_, path);
    for (const pugi::xml_node image : xml_.root().children("image")) read_image(image);
    if (!xml_.root().child("track").empty()) read_video();
    draft.note_shapes(path, counts_);
  }

  std::map<std::string, std::vector<DraftImage>> splits;

 private:
  void declare(pugi::xml_node label) {
    const std::string_view type = child_text(label, "type");
    const bool has_no_area = type == "tag" || type == "points" || type == "polyline" || type == "skeleton";
    if (!has_no_area) draft_.label_of(child_text(label, "name"), path_);
  }

  double number(pugi::xml_node node, const char* name) {
    return xml_.number(node.attribute(name).value(), node);
  }

  std::vector<double> points_of(pugi::xml_node shape) {
    std::vector<double> points;
    for (const std::string& point : split(shape.attribute("points").value(), ';')) {
      if (trim(point).empty()) continue;
      for (const std::string& value : split(point, ',')) points.push_back(xml_.number(value, shape));
    }
    return points;
  }

  Object box_of(pugi::xml_node shape) {
    const double left = number(shape, "xtl"), top = number(shape, "ytl");
    return Object::from_corners(left, top, number(shape, "xbr"), number(shape, "ybr"));
  }

  Object unturned_ellipse(pugi::xml_node shape) {
    const double rx = number(shape, "rx");
    const double ry = number(shape, "ry");
    return {number(shape, "cx") - rx, number(shape, "cy") - ry, 2 * rx, 2 * ry};
  }

  Segmentation read_mask(pugi::xml_node shape, const Object& box, double radians) {
    const std::string_view type = shape.name();
    if (type == "mask") return {.runs = read_cvat_runs(shape.attribute("rle").value(), box)};
    return {.polygons = {type == "ellipse" ? ellipse_in(unturned_ellipse(shape), radians)
                                           : polygon_of(points_of(shape))}};
  }

  // CVAT's users group the parts of one object, and its own COCO export joins them.
  void join_group(DraftImage& image, std::string_view group) {
    if (draft_.use.masks != ShapeUse::kNeeded || parse_integer(group).value_or(0) == 0) return;
    groups_.join_last(image.record.objects, std::string(group),
                      mask_of(image.record.objects.back().shape) == nullptr);
  }

  ShapeFields read_fields(pugi::xml_node shape) {
    static const std::set<std::string_view> kRead{"label", "xtl",    "ytl",      "xbr",     "ybr",   "cx",
                                                  "cy",    "rx",     "ry",       "points",  "left",  "top",
                                                  "width", "height", "rotation", "outside", "frame", "rle"};
    ShapeFields fields;
    for (const pugi::xml_attribute field : shape.attributes()) {
      if (!kRead.contains(field.name())) fields.read(field.name(), field.value(), draft_.unused_fields);
    }
    for (const pugi::xml_node field : shape.children("attribute")) {
      fields.read(field.attribute("name").value(), field.text().get(), draft_.unused_fields);
    }
    if (const double degrees = number(shape, "rotation"); !std::isnan(degrees)) fields.degrees = degrees;
    return fields;
  }

  // Empty for none. In a video it is that of the track.
  static std::string_view group_of(pugi::xml_node shape) {
    const std::string_view group =
        (is_named(shape.parent(), "track") ? shape.parent() : shape).attribute("group_id").value();
    return group == "0" ? "" : group;
  }

  // Waits until the image's other shapes are read, since one of them may share its group.
  void read_skeleton(DraftImage& image, pugi::xml_node shape, std::string_view label) {
    if (skeletons_) return waiting_.push_back({&image, shape, label});
    draft_.note(path_, "unsupported_shape",
                "{}: <skeleton> has no box, and needs model.keypoints=true; dropped", xml_.where(shape));
  }

  void read_waiting_skeletons() {
    for (const auto& [image, shape, label] : std::exchange(waiting_, {}))
      skeletons_->read(*image, shape, label, owners_[image][group_of(shape)]);
    owners_.clear();
  }

  void read_shape(DraftImage& image, pugi::xml_node shape, std::string_view label) {
    const std::string_view type = shape.name();
    if (type == "skeleton") return read_skeleton(image, shape, label);
    if (type != "box" && type != "ellipse" && type != "polygon" && type != "mask") {
      if (!type.empty())
        draft_.note(path_, "unsupported_shape", "{}: <{}> has no box; dropped", xml_.where(shape), type);
      return;
    }
    if (trim(label).empty()) throw InputError("{}: {}: the shape has no label", path_, xml_.where(shape));
    ShapeFields fields = read_fields(shape);
    Object object;
    if (type == "box") object = box_of(shape);
    const double radians = radians_of(fields.degrees);
    if (type == "ellipse") object = rotated_bounds(unturned_ellipse(shape), radians, /*is_ellipse=*/true);
    if (type == "polygon") object = bounding_box(points_of(shape));
    if (type == "mask")
      object = {number(shape, "left"), number(shape, "top"), number(shape, "width"), number(shape, "height")};
    if (type != "box") fields.degrees = 0;
    if (!draft_.apply(fields, object, counts_)) return;
    object.label = draft_.label_of(label, path_);
    const auto where = [&] { return xml_.where(shape); };
    if (!draft_.add_object(image, object, where)) return;
    const size_t index = image.record.objects.size() - 1;
    if (type != "box") {
      draft_.add_mask(image.record.objects.back(), path_, where,
                      [&] { return read_mask(shape, object, radians); });
      if (is_named(shape.parent(), "image")) join_group(image, shape.attribute("group_id").value());
    }
    if (!group_of(shape).empty() && index < image.record.objects.size())
      owners_[&image][group_of(shape)].push_back(index);
  }

  // A project's file holds all of its subsets.
  std::string split_of(pugi::xml_node node) const {
    const std::string named = split_ == "all" ? split_named(node.attribute("subset").value()) : "";
    return named.empty() ? split_ : named;
  }

  void read_image(pugi::xml_node node) {
    const std::string name(trim(node.attribute("name").value()));
    DraftImage image{.source = path_, .written = name};
    if (image.written.empty()) throw InputError("{}: {}: the image has no name", path_, xml_.where(node));
    if (!names_.emplace(node.attribute("subset").value(), image.written).second) {
      throw InputError("{}: {}: a second image is called '{}'; give each its own name", path_,
                       xml_.where(node), excerpt(image.written));
    }
    image.record.size = {annotated_side(number(node, "height")), annotated_side(number(node, "width"))};
    for (const pugi::xml_node shape : node.children())
      read_shape(image, shape, shape.attribute("label").value());
    std::exchange(groups_, {}).finish(draft_, image);
    read_waiting_skeletons();
    splits[split_of(node)].push_back(std::move(image));
  }

  // CVAT writes a track's shape for every frame.
  void read_video() {
    const pugi::xml_node meta = xml_.root().child("meta");
    if (!meta.child("project").empty()) {
      throw InputError("{}: holds the tracks of a whole project; export it as 'CVAT for images'", path_);
    }
    const pugi::xml_node size =
        meta.find_node([](pugi::xml_node node) { return is_named(node, "original_size"); });
    const auto side = [&](const char* name) {
      return annotated_side(xml_.number(child_text(size, name), size));
    };
    std::map<int64_t, DraftImage> frames;
    for (const pugi::xml_node track : xml_.root().children("track")) {
      for (const pugi::xml_node shape : track.children()) {
        if (shape.type() != pugi::node_element) continue;
        const auto index = parse_integer(shape.attribute("frame").value());
        if (!index) throw InputError("{}: {}: the shape has no frame number", path_, xml_.where(shape));
        DraftImage& image = frames[*index];
        image.source = path_;
        if (xml_.flag(shape.attribute("outside").value(), shape)) continue;
        read_shape(image, shape, track.attribute("label").value());
      }
    }
    read_waiting_skeletons();
    name_frames(draft_, path_, xml_.root(), frames);
    for (auto& [index, image] : frames) {
      image.record.size = {side("height"), side("width")};
      splits[split_].push_back(std::move(image));
    }
    draft_.note(path_, "video_tracks", "only the {} frames that its tracks touch are used", frames.size());
  }

  Draft& draft_;
  const std::string& path_;
  std::string split_;
  XmlFile xml_;
  std::set<std::pair<std::string, std::string>> names_;
  ShapeGroups groups_;  // of the image that is being read
  ShapeCounts counts_;
  std::optional<CvatSkeletons> skeletons_;                                          // if they are read
  std::vector<std::tuple<DraftImage*, pugi::xml_node, std::string_view>> waiting_;  // with their labels
  std::map<const DraftImage*, std::map<std::string_view, std::vector<size_t>>>
      owners_;  // the objects of each group
};

}  // namespace

void read_cvat(Draft& draft, const Layout& layout) {
  for (const auto& [name, file] : split_files(draft, layout)) {
    draft.try_file(file, [&] {
      CvatFile contents(draft, file, name);
      for (auto& [split, images] : contents.splits) {
        locate_images(draft, images, file, split);
        std::ranges::move(images, std::back_inserter(draft.splits[split].images));
      }
    });
  }
}

}  // namespace frcnn
