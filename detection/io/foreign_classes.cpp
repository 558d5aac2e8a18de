#include "detection/io/foreign_classes.h"

#include <algorithm>
#include <array>
#include <set>

#include "common/error.h"
#include "common/log.h"
#include "common/text.h"
#include "data/formats/syntax/text_file.h"
#include "detection/io/foreign_weights.h"

namespace frcnn {
namespace {

constexpr const char* kUnused = "N/A";  // as torchvision's own list has it
constexpr std::array kUnusedCocoIds{12, 26, 29, 30, 45, 66, 68, 69, 71, 83};
constexpr std::string_view kCocoNames =
    "person,bicycle,car,motorcycle,airplane,bus,train,truck,boat,traffic light,fire hydrant,stop sign,"
    "parking meter,bench,bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe,backpack,umbrella,handbag,"
    "tie,suitcase,frisbee,skis,snowboard,sports ball,kite,baseball bat,baseball glove,skateboard,surfboard,"
    "tennis racket,bottle,wine glass,cup,fork,knife,spoon,bowl,banana,apple,sandwich,orange,broccoli,carrot,"
    "hot dog,pizza,donut,cake,chair,couch,potted plant,bed,dining table,toilet,tv,laptop,mouse,remote,"
    "keyboard,cell phone,microwave,oven,toaster,sink,refrigerator,book,clock,vase,scissors,teddy bear,"
    "hair drier,toothbrush";

std::vector<std::string> read_names(const fs::path& file, const std::string& encoding) {
  std::vector<Problem> problems;
  std::vector<std::string> names = TextFiles(encoding, problems).read_names(file, 16 << 20);
  for (const Problem& problem : problems) log_warning("{}: {}", problem.file, problem.message);
  return names;
}

std::vector<std::string> numbered_names(int first, int end) {
  log_info("The classes are named class_{} to class_{}; --classes names them", first, end - 1);
  std::vector<std::string> names;
  for (int id = first; id < end; ++id) names.push_back(fmt::format("class_{}", id));
  return names;
}

std::vector<std::string> default_names(int num_classes) {
  if (num_classes == kCocoNumClasses) {
    log_info("A detector with num_classes={} is taken to have COCO's classes; --classes names others",
             num_classes);
    return split(kCocoNames, ',');
  }
  return numbered_names(1, num_classes);
}

std::vector<ClassInfo> with_ids(const std::vector<std::string>& names, int first, int end,
                                const fs::path& file) {
  if (std::ssize(names) != end - first) {
    throw InputError(
        "{}: has {} names, but the weights have {} classes beside the background; give one name a line",
        file.string(), names.size(), end - first);
  }
  std::vector<ClassInfo> classes;
  std::set<std::string> seen;
  for (int id = first; id < end; ++id) {
    const std::string name = names[id - first] == kUnused ? fmt::format("unused_{}", id) : names[id - first];
    if (!seen.insert(name).second) throw InputError("{}: names '{}' twice", file.string(), name);
    classes.push_back({name, {std::to_string(id)}});
  }
  return classes;
}

}  // namespace

std::vector<ClassInfo> coco_classes() {
  std::vector<ClassInfo> classes;
  int id = 1;
  for (const std::string& name : split(kCocoNames, ',')) {
    while (std::ranges::count(kUnusedCocoIds, id) > 0) ++id;
    classes.push_back({name, {std::to_string(id++)}});
  }
  return classes;
}

std::vector<ClassInfo> name_classes(int num_classes, const fs::path& file, const std::string& encoding) {
  std::vector<std::string> names = file.empty() ? default_names(num_classes) : read_names(file, encoding);
  if (std::ssize(names) == num_classes) {
    log_info("{} has one name more than there are classes, so '{}' is taken as the background", file.string(),
             names.front());
    names.erase(names.begin());
  } else if (num_classes == kCocoNumClasses && names.size() + kUnusedCocoIds.size() == kCocoNumClasses - 1) {
    for (const int id : kUnusedCocoIds) names.insert(names.begin() + id - 1, kUnused);
  }
  return with_ids(names, 1, num_classes, file);
}

std::vector<ClassInfo> name_classes_from_zero(int count, const fs::path& file, const std::string& encoding) {
  return with_ids(file.empty() ? numbered_names(0, count) : read_names(file, encoding), 0, count, file);
}

}  // namespace frcnn
