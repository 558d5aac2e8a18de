#include <algorithm>
#include <set>

#include "common/text.h"
#include "data/folder_names.h"
#include "data/formats/locate.h"
#include "data/formats/readers.h"
#include "data/formats/sniff.h"
#include "data/formats/voc_object.h"
#include "data/limits.h"
#include "data/text_file.h"

namespace frcnn {
namespace {

bool is_xml(std::string_view file) { return extension_of(file) == "xml"; }

// Returns what <filename> holds.
std::string read_annotation(Draft& draft, DraftImage& image) {
  XmlFile xml(image.source, kMaxLabelFileBytes, draft.texts);
  if (!is_named(xml.root(), "annotation")) {
    throw InputError("{}: is not a Pascal VOC file: it starts with <{}>", image.source,
                     excerpt(xml.root().name()));
  }
  const pugi::xml_node size = child_named(xml.root(), "size");
  const auto side = [&](const char* name) {
    return annotated_side(parse_double(child_text(size, name)).value_or(0));
  };
  image.record.size = {side("height"), side("width")};
  ShapeCounts counts;
  for (const pugi::xml_node parent : {xml.root(), child_named(xml.root(), "objects")}) {
    for (const pugi::xml_node node : parent.children()) {
      if (is_named(node, "object")) read_voc_object(draft, xml, node, image, counts);
    }
  }
  draft.note_shapes(image.source, counts);
  return std::string(child_text(xml.root(), "filename"));
}

// The XML's own stem comes first, since <filename> goes stale whenever files are renamed.
void locate_image(const Draft& draft, DraftImage& image, const std::string& filename) {
  std::vector<std::string> fits = partners_of(draft, image.source, is_xml, is_image_name);
  keep_best(fits, [&](const std::string& file) { return extension_of(file) == extension_of(filename); });
  if (fits.empty() && is_image_name(filename) && fold(stem_of(filename)) != fold(stem_of(image.source))) {
    fits = draft.files.files_like(filename);
  }
  image.written =
      fmt::format("{}.{}", stem_of(image.source), is_image_name(filename) ? extension_of(filename) : "jpg");
  image.record.path = fits.size() == 1 ? fits.front() : resolve_path(parent_of(image.source), image.written);
  if (fits.size() > 1) image.rivals = name_some(fits, draft.folder);
  if (fits.size() != 1) return;
  image.location = stem_of(fits.front()) == stem_of(image.source) ? Location::kAsWritten : Location::kGuessed;
}

// `file` is an annotation, or an image that has none.
DraftImage read_entry(Draft& draft, const std::string& file) {
  DraftImage image{.source = file};
  if (is_xml(file)) {
    std::string filename;
    draft.try_file(file, [&] { filename = read_annotation(draft, image); });
    locate_image(draft, image, filename);
  } else {
    draft.note(file, "no_label_file", "has no XML file; it counts as an image without objects");
    image.record.path = file;
    image.location = Location::kAsWritten;
  }
  return image;
}

std::vector<std::string> files_of_line(const Draft& draft, const std::string& line,
                                       const std::string& split) {
  for (const FileKind& kind : {FileKind(is_xml), FileKind(is_image_name)}) {
    std::vector<std::string> fits = draft.files.with_stem(is_xml(line) ? stem_of(line) : image_stem(line));
    std::erase_if(fits, std::not_fn(kind));
    keep_best(fits, [&](const std::string& file) {
      return 4 * shared_tail(parent_of(file), parent_of(line)) + 2 * (stem_of(file) == image_stem(line)) +
             (split_of_folder(relative_to(parent_of(file), draft.folder)) == split);
    });
    keep_best(fits, [](const std::string& file) { return is_usual_folder(name_of(parent_of(file))); });
    if (!fits.empty()) return fits;
  }
  return {};
}

std::vector<std::string> files_of_list(Draft& draft, const Layout& layout, const std::string& list,
                                       const std::string& split) {
  std::set<std::string> files;
  for (const std::string& line : draft.texts.read_list(list)) {
    const std::string usual = resolve_path(layout.folder, "Annotations/" + line + ".xml");
    std::vector<std::string> fits = is_file(usual) ? std::vector{usual} : files_of_line(draft, line, split);
    // A second column holds a flag, or the annotation's path.
    if (fits.empty()) fits = files_of_line(draft, line.substr(0, line.find_first_of(" \t")), split);
    if (fits.empty()) {
      draft.note(list, "unmatched_entry", "'{}' has neither an XML file nor an image; left out",
                 excerpt(line));
    } else if (fits.size() > 1) {
      draft.note(list, kInvalidAnnotation, "'{}' could be {}", excerpt(line), name_some(fits, draft.folder));
    } else if (!files.insert(fits.front()).second) {
      draft.note(list, "repeated_image", "'{}' is listed again; read once", excerpt(line));
    }
  }
  return {files.begin(), files.end()};
}

std::vector<std::string> annotations_under(const Draft& draft, const std::string& folder) {
  std::vector<std::string> files = draft.files.under(folder);
  std::erase_if(files, [&](const std::string& file) {
    if (!is_xml(file)) return true;
    // A broken file counts if it has an image, so that its boxes are not lost unseen.
    return partners_of(draft, file, is_xml, is_image_name).empty() && sniff(file).format != DataFormat::kVoc;
  });
  return files;
}

std::map<std::string, std::string> image_sets(const Draft& draft, const Layout& layout) {
  for (const std::string& file : draft.files.under(layout.folder)) {
    const std::string folder(parent_of(file));
    if (fold(relative_to(folder, layout.folder)) == "imagesets/main") return split_lists(folder);
  }
  const auto lists = split_lists(layout.folder + "/ImageSets");
  return lists.empty() ? split_lists(layout.folder) : lists;
}

// Images that lie among a split's own and that no annotation claims.
void add_unannotated_images(Draft& draft, const std::string& name) {
  std::set<std::string> claimed;
  for (const auto& [other, split] : draft.splits) {
    for (const DraftImage& image : split.images) claimed.insert(image.record.path);
  }
  std::set<std::string> folders;
  for (const DraftImage& image : draft.splits[name].images) {
    if (image.location != Location::kUnknown) folders.emplace(parent_of(image.record.path));
  }
  for (const std::string& folder : folders) {
    for (const std::string& file : list_files(folder, 0)) {
      if (!is_image_name(file) || claimed.contains(file)) continue;
      if (partners_of(draft, file, is_image_name, is_xml).empty()) {
        draft.splits[name].images.push_back(read_entry(draft, file));
      } else {
        draft.note(file, "unused_file", "is in no split, or its XML file goes with another image");
      }
    }
  }
}

}  // namespace

void read_voc(Draft& draft, const Layout& layout) {
  index_images(draft, draft.folder);
  const std::vector<std::string> annotations = annotations_under(draft, layout.folder);
  std::map<std::string, std::string> places = image_sets(draft, layout);
  std::map<std::string, std::vector<std::string>> members;
  if (places.empty()) members = group_by_split(annotations, layout.folder);
  for (const auto& [name, place] : draft.given_splits()) places[name] = place;
  if (places.contains("train")) {
    places.erase("trainval");
    members.erase("all");
  }
  for (const auto& [name, place] : places) {
    if (is_folder(place)) draft.files.add_tree(place);
    members[name] =
        is_folder(place) ? annotations_under(draft, place) : files_of_list(draft, layout, place, name);
  }
  if (auto both = members.extract("trainval")) {
    const std::vector<std::string> val =
        members.contains("val") ? members["val"] : std::vector<std::string>();
    std::ranges::set_difference(both.mapped(), val, std::back_inserter(members["train"]));
  }

  std::set<std::string> used;
  for (const auto& [name, files] : members) {
    for (const std::string& file : files) draft.splits[name].images.push_back(read_entry(draft, file));
    used.insert(files.begin(), files.end());
  }
  for (const char* name : kSplitNames) {
    const bool is_listed = places.contains("trainval") || (places.contains(name) && is_file(places[name]));
    if (members.contains(name) && !is_listed) add_unannotated_images(draft, name);
  }
  for (const std::string& file : annotations) {
    if (!used.contains(file)) draft.note(file, "unused_file", "is in no split");
  }
}

}  // namespace frcnn
