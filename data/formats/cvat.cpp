#include <algorithm>
#include <cmath>
#include <set>

#include "common/text.h"
#include "data/dataset/folder_names.h"
#include "data/files/limits.h"
#include "data/formats/cvat_frames.h"
#include "data/formats/locate.h"
#include "data/formats/readers.h"
#include "data/formats/shapes.h"
#include "data/formats/text_file.h"
#include "data/formats/xml_file.h"

namespace frcnn {
namespace {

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

  Object polygon_bounds(pugi::xml_node shape) {
    std::vector<double> points;
    for (const std::string& point : split(shape.attribute("points").value(), ';')) {
      if (trim(point).empty()) continue;
      for (const std::string& value : split(point, ',')) points.push_back(xml_.number(value, shape));
    }
    return bounding_box(points);
  }

  Object box_of(pugi::xml_node shape) {
    Object box{number(shape, "xtl"), number(shape, "ytl")};
    box.width = number(shape, "xbr") - box.x;
    box.height = number(shape, "ybr") - box.y;
    return box;
  }

  Object ellipse_bounds(pugi::xml_node shape, double degrees) {
    const double rx = number(shape, "rx");
    const double ry = number(shape, "ry");
    return turned_bounds({number(shape, "cx") - rx, number(shape, "cy") - ry, 2 * rx, 2 * ry},
                         radians_of(degrees), true);
  }

  ShapeFields read_fields(pugi::xml_node shape) {
    static const std::set<std::string_view> kRead{"label", "xtl",    "ytl",      "xbr",     "ybr",  "cx",
                                                  "cy",    "rx",     "ry",       "points",  "left", "top",
                                                  "width", "height", "rotation", "outside", "frame"};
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

  void read_shape(DraftImage& image, pugi::xml_node shape, std::string_view label) {
    const std::string_view type = shape.name();
    if (type != "box" && type != "ellipse" && type != "polygon" && type != "mask") {
      if (!type.empty())
        draft_.note(path_, "unsupported_shape", "{}: <{}> has no box; dropped", xml_.where(shape), type);
      return;
    }
    if (trim(label).empty()) throw InputError("{}: {}: the shape has no label", path_, xml_.where(shape));
    ShapeFields fields = read_fields(shape);
    Object object;
    if (type == "box") object = box_of(shape);
    if (type == "ellipse") object = ellipse_bounds(shape, fields.degrees);
    if (type == "polygon") object = polygon_bounds(shape);
    if (type == "mask")
      object = {number(shape, "left"), number(shape, "top"), number(shape, "width"), number(shape, "height")};
    if (type != "box") {
      fields.degrees = 0;
      ++counts_.reshaped;
    }
    if (!draft_.apply(fields, object, counts_)) return;
    object.label = draft_.label_of(label, path_);
    draft_.add_object(image, object, [&] { return xml_.where(shape); });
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
    std::vector<int64_t> numbers;
    numbers.reserve(frames.size());
    for (const auto& [index, image] : frames) numbers.push_back(index);
    const std::map<int64_t, std::string> names = name_frames(draft_, path_, xml_.root(), numbers);
    for (auto& [index, image] : frames) {
      image.written = names.at(index);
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
  ShapeCounts counts_;
};

}  // namespace

void read_cvat(Draft& draft, const Layout& layout) {
  const std::map<std::string, std::string> files = split_files(draft, layout);
  for (const char* name : kSplitNames) {
    if (!files.contains(name)) continue;
    const std::string& file = files.at(name);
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
