#pragma once

#include <array>
#include <cmath>
#include <string>
#include <string_view>

#include "common/files.h"
#include "data/dataset/corners.h"
#include "data/dataset/options.h"

namespace frcnn {

// A small valid annotation file of each kind, for a dataset whose one image is a.ppm.
struct Sample {
  std::string_view format;
  std::string_view name;
  std::string_view contents;
};

inline constexpr std::array kSamples{
    Sample{
        "coco", "train.json",
        R"({"info": {"year": [1]}, "images": [{"id": "1", "file_name": "a.ppm", "width": 20, "height": 10}],
"annotations": [{"id": 0, "image_id": 1, "category_id": 7, "bbox": [1, 2.5, 3, 4], "area": 9, "iscrowd": 0,
"keypoints": [2, 3, 2, 0, 0, 0], "attributes": {"rotation": 20}},
{"image_id": 1, "category_id": 1, "segmentation": [[1, 1, 5, 1, 5, 6]]},
{"image_id": 1, "category_id": 1, "bbox": [1, 1, 2, 3], "segmentation": {"size": [10, 20], "counts": ";370Y5"}},
{"image_id": 1, "category_id": 1, "segmentation": {"size": [10, 20], "counts": [15, 20, 165]}}],
"categories": [{"id": 1, "name": "c\u00e4t", "supercategory": "pet"}, {"id": 7, "name": "dog", "keypoints": ["l", "r"], "skeleton": [[1, 2]]}]})"},
    Sample{"voc", "a.xml", R"(<?xml version="1.0" encoding="UTF-8"?><annotation><filename>a.ppm</filename>
<size><width>20</width><height>10</height></size><object><name>cat</name><difficult>0</difficult>
<bndbox><xmin>1</xmin><ymin>2.5</ymin><xmax>4</xmax><ymax>6</ymax></bndbox>
<robndbox><cx>3</cx><cy>4</cy><w>3</w><h>2</h><angle>0.5</angle></robndbox></object></annotation>)"},
    Sample{"cvat", "annotations.xml",
           R"(<annotations><meta><task><labels><label><name>cat</name></label>
<label><name>pose</name><type>skeleton</type><svg>&lt;line data-node-from="1" data-node-to="1"/>
&lt;circle data-node-id="1" data-label-name="a"/></svg></label><label><name>a</name><type>points</type><parent>pose</parent></label></labels>
</task></meta><image name="a.ppm" width="20" height="10"><polygon label="cat" points="1,1;5,1;5,6"/>
<mask label="cat" rle="1, 3, 2" left="18" top="2" width="3" height="2" group_id="1"/>
<ellipse label="cat" cx="9" cy="5" rx="4" ry="2" rotation="30" group_id="1"/>
<box label="cat" xtl="1" ytl="2" xbr="4" ybr="6" rotation="10"><attribute name="difficult">true</attribute></box>
<skeleton label="pose" group_id="1"><points label="a" occluded="1" points="9,5"/><points label="b" points="8,4"/></skeleton>
</image><track label="cat"><box frame="0" outside="0" xtl="1" ytl="2" xbr="4" ybr="6"/></track></annotations>)"},
    Sample{"yolo", "a.txt", "0 0.5 0.5 0.2 0.4\n1 0.1 0.1 0.5 0.1 0.5 0.6\n"},
    Sample{"yolo", "data.yaml",
           "path: .\ntrain: &all [list.txt]\nval: *all\nnc: 2\nnames:\n  0: cat\n  1: dog\n"},
    Sample{"yolo", "list.txt", "./a.ppm\n"},
    Sample{"pose", "a.txt", "0 0.5 0.5 0.2 0.4 0.4 0.4 2 0.6 0.6 1\n"},
    Sample{"pose", "data.yaml",
           "train: .\nnames: [cat]\nkpt_shape: [2, 3]\nflip_idx: [1, 0]\nkpt_names:\n  0: [l, r]\nkpt_limbs: "
           "[0, 1]\n"},
    Sample{"dota", "a.txt", "gsd:0.1\n2 1 6 2 5 5 1 4 small cat 0\n"},
    Sample{"labelme", "a.json", R"({"version": "5.4.1", "flags": {}, "shapes": [
{"label": "cat", "points": [[4, 6], [1, 2.5]], "group_id": 1, "shape_type": "rectangle", "flags": {"difficult": true}},
{"label": "cat", "points": [[1, 1], [5, 1], [5, 6]], "group_id": 1}, {"label": "__ignore__", "points": [[9, 5], [9, 7]],
"shape_type": "circle"}], "imagePath": "a.ppm", "imageData": "UDY=", "imageHeight": 10, "imageWidth": 20})"},
    Sample{"csv", "train.csv",
           "Boxes\nfilename;width;height;class;xmin;ymin;xmax;ymax;difficult\na.ppm;20;10;\"c;at\";1;2,5;4;6;"
           "0\n"},
    Sample{"retinanet", "boxes.csv", "a.ppm,1,2.5,4,6,cat\na.ppm,,,,,\n"},
    Sample{"darknet", "obj.data", "classes = 2\ntrain = data/train.txt\nnames = data/obj.names\n"},
    Sample{"darknet", "obj.names", "cat\ndog\n"},
    Sample{"darknet", "train.txt", "data/a.ppm\n"},
    Sample{"darknet", "a.txt", "1 0.5 0.5 0.2 0.4 0.9\n"},
};

inline std::string sample_image() { return "P6 20 10 255\n" + std::string(600, 'x'); }

inline void write_samples(const fs::path& folder, std::string_view format) {
  write_file(folder / "a.ppm", sample_image());
  for (const Sample& sample : kSamples) {
    if (sample.format == format) write_file(folder / sample.name, sample.contents);
  }
}

// Each bit of `number` asks for one kind of shape.
inline DataUse sample_use(size_t number) {
  const auto use = [number](int bit) {
    return (number >> bit & 1) == 0 ? ShapeUse::kNeeded : ShapeUse::kNone;
  };
  return {.masks = use(0), .keypoints = use(1), .rotated = use(2)};
}

// What must hold of anything that loads.
inline bool is_sound(const Dataset& dataset) {
  dataset.skeleton.validate();
  for (const Split& split : dataset.splits) {
    for (const ImageRecord& image : split.images) {
      if ((image.size.width > 0) != (image.size.height > 0)) return false;
      for (const Object& box : image.objects) {
        if (box.label < 0 || box.label >= std::ssize(dataset.classes) || box.width <= 0 || box.height <= 0)
          return false;
        if (!std::isfinite(box.x + box.y + box.width + box.height + box.area)) return false;
        if (box.shape && !box.shape->keypoints.empty() &&
            box.shape->keypoints.size() != dataset.skeleton.names.size())
          return false;
        if (has_corners(box.shape) && (box.shape->corners.size() != 4 || !(rotated_box_of(box).cross() > 0)))
          return false;
        const Segmentation* mask = mask_of(box.shape);
        if (mask == nullptr || image.size.width == 0) continue;
        const PixelBox bounds = mask->pixels().bounds();
        if (bounds.x2 > image.size.width || bounds.y2 > image.size.height) return false;
      }
    }
  }
  return true;
}

}  // namespace frcnn
