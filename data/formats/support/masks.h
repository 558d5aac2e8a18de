#pragma once

#include <span>

#include "data/formats/support/draft.h"

// What the readers share to keep an object's mask.

namespace frcnn {

// From x, y, x, y, ... InputError unless they are pairs of finite numbers within kFarthestCorner.
Polygon polygon_of(std::span<const double> values);

Polygon ellipse_in(const Object& box, double radians = 0);  // turned about its centre

// Joins the shapes of one image that have the same label and group into one object.
class ShapeGroups {
 public:
  // Takes the last of `objects` out again if it is a part of an earlier one, and then returns true.
  bool join_last(std::vector<Object>& objects, const std::string& group, bool has_broken_mask);

  // Drops each mask that lacks a part of its object, which it would teach as background.
  void finish(Draft& draft, DraftImage& image) const;

 private:
  struct Group {
    size_t object;
    bool has_broken_mask = false;
    bool has_plain_box = false;
  };
  std::map<std::pair<int, std::string>, Group> groups_;
};

// Gives the masks the image's size, once that is known, and drops those that do not fit it or their box.
void settle_masks(Draft& draft, DraftImage& image);

}  // namespace frcnn
