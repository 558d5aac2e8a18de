#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "common/error.h"
#include "data/dataset/dataset.h"
#include "data/dataset/options.h"
#include "data/formats/support/file_index.h"
#include "data/formats/syntax/text_file.h"

namespace frcnn {

constexpr const char* kNoLabelFile = "no_label_file";

enum class Location { kUnknown, kAsWritten, kGuessed };

struct DraftImage {
  ImageRecord record;   // Its size is 0 x 0 where none is annotated.
  std::string source;   // the file that annotates or lists it
  std::string written;  // its name there
  Location location = Location::kUnknown;
  std::string rivals;              // the files that fit equally well, where that left it unknown
  size_t boxes_seen = 0;           // dropped ones too
  bool may_give_centres = false;   // A table has `x` and `y`, which do not say which point they are.
  bool boxes_are_upright = false;  // as EXIF turns the image, whichever way round its size is annotated
};

struct DraftSplit {
  std::vector<DraftImage> images;
  std::map<int, Id> class_ids;  // by label, as the split's own file has them
};

// What the fields beside a shape's class and geometry say about it. Converters carry a field from one format
// into any other under its own name, so all readers share this one table.
struct ShapeFields {
  double degrees = 0;  // a clockwise turn about the centre, which the geometry does not include
  bool crowd = false;
  bool ignore = false;
  bool difficult = false;
  bool deleted = false;
  std::string doubtful;  // a field that may or may not turn the box

  // Takes a field's `value` as written. One that has no effect is counted in `unused`.
  void read(std::string_view name, std::string_view value, UnusedFields& unused);
};

bool is_known_field(std::string_view name);

// Counts a field that has no effect, as harmless if the table knows it.
void count_unused(std::string_view name, UnusedFields& unused);

// What became of the shapes of one file.
struct ShapeCounts {
  size_t reshaped = 0;  // rotated boxes, whose bounds are their upright boxes
  size_t deleted = 0;
  size_t doubtful = 0;
  std::string doubtful_field;
};

// A dataset while a reader fills it.
class Draft {
 public:
  Draft(const DataOptions& data_options, Images need, const DataUse& data_use);

  const DataOptions& options;
  const DataUse& use;
  Images images;
  std::string path;    // `options.path`, normal
  std::string folder;  // `path`, or the folder of that file
  FileIndex files;
  std::vector<ClassInfo> classes;
  std::map<std::string, DraftSplit> splits;  // by the names in kSplitNames
  std::vector<Problem> problems;
  UnusedFields unused_fields;
  Skeleton skeleton;  // While it grows, an object may have fewer keypoints.
  size_t unread_masks = 0;
  size_t unread_keypoints = 0;
  TextFiles texts;

  template <typename... Args>
  void note(const std::string& file, const char* kind, fmt::format_string<Args...> format, Args&&... args) {
    problems.push_back({file, kind, fmt::format(format, std::forward<Args>(args)...)});
  }

  // Runs `read`. Its InputError becomes a kInvalidAnnotation, so that one pass finds every bad file.
  void try_file(const std::string& file, const std::function<void()>& read);

  // The label of the class called `name`, which is added if it is new.
  int label_of(std::string_view name, const std::string& file);

  // Turns and flags `object` as `fields` say, and gives it its area. False if it is marked as deleted.
  bool apply(const ShapeFields& fields, Object& object, ShapeCounts& counts) const;
  void note_shapes(const std::string& file, const ShapeCounts& counts);

  // Whether the `count`th box of an image can be used. If not it notes why, and `where` in `file` it stands.
  using Where = std::function<std::string()>;
  bool admits(const Object& object, size_t count, const std::string& file, const Where& where);
  bool add_object(DraftImage& image, const Object& object, const Where& where);  // if it is admitted

  // Gives `object` the mask that `read` returns, or only counts it if masks are not used. An InputError of
  // `read` becomes a note, and leaves the box.
  void add_mask(Object& object, const std::string& file, const Where& where,
                const std::function<Segmentation()>& read);

  // Likewise for keypoints, which `read` gives as x, y and COCO's visibility for each.
  void add_keypoints(Object& object, const std::string& file, const Where& where,
                     const std::function<std::vector<double>()>& read);

  // Unless rotated boxes are not used. `settle_points` later puts the smallest rectangle around `points`.
  void add_corners(Object& object, std::vector<Point> points) const;

  std::vector<DraftImage*> all_images();  // split by split

  // The paths that data.train, data.val and data.test give, by split. InputError if one does not exist.
  std::map<std::string, std::string> given_splits() const;

 private:
  std::unordered_map<std::string, int> labels_;
};

// An annotated width or height; 0 for what cannot be one.
int annotated_side(double value);

}  // namespace frcnn
