#include "detection/io/class_names.h"

#include <algorithm>
#include <array>
#include <set>

#include "common/error.h"
#include "common/log.h"
#include "common/text.h"
#include "data/formats/text_file.h"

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

std::vector<std::string> default_names(int columns) {
  if (columns == kCocoColumns) {
    log_info("A head of {} columns is taken to have COCO's classes; --classes names others", columns);
    return split(kCocoNames, ',');
  }
  log_info("The classes are named class_1 to class_{}; --classes names them", columns - 1);
  std::vector<std::string> names;
  for (int id = 1; id < columns; ++id) names.push_back(fmt::format("class_{}", id));
  return names;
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

std::vector<ClassInfo> name_classes(int columns, const fs::path& file, const std::string& encoding) {
  std::vector<std::string> names = file.empty() ? default_names(columns) : read_names(file, encoding);
  if (std::ssize(names) == columns) {
    log_info("{} has a name for every column, so '{}' is taken as the background", file.string(),
             names.front());
    names.erase(names.begin());
  } else if (columns == kCocoColumns && names.size() + kUnusedCocoIds.size() == kCocoColumns - 1) {
    for (const int id : kUnusedCocoIds) names.insert(names.begin() + id - 1, kUnused);
  }
  if (std::ssize(names) != columns - 1) {
    throw InputError(
        "{}: has {} names, but the weights have {} classes beside the background; give one name a line",
        file.string(), names.size(), columns - 1);
  }
  std::vector<ClassInfo> classes;
  std::set<std::string> seen;
  for (int id = 1; id < columns; ++id) {
    const std::string name = names[id - 1] == kUnused ? fmt::format("unused_{}", id) : names[id - 1];
    if (!seen.insert(name).second) throw InputError("{}: names '{}' twice", file.string(), name);
    classes.push_back({name, {std::to_string(id)}});
  }
  return classes;
}

}  // namespace frcnn
