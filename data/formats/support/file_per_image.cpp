#include "data/formats/support/file_per_image.h"

#include <algorithm>
#include <set>

#include "common/text.h"
#include "data/dataset/folder_names.h"
#include "data/files/fold.h"
#include "data/formats/support/locate.h"
#include "data/formats/support/sniff.h"
#include "data/images/image_header.h"

namespace frcnn {
namespace {

FileKind kind_of(const FilePerImage& format) {
  return [&format](std::string_view file) {
    return extension_of(file) == format.extension &&
           (format.is_passed_over == nullptr || !format.is_passed_over(file));
  };
}

// `file` is an annotation, or an image that has none.
void add_entry(Draft& draft, const FilePerImage& format, const std::string& split, const std::string& file) {
  std::vector<DraftImage>& images = draft.splits[split].images;
  if (kind_of(format)(file)) {
    images.push_back(format.read(draft, file));
  } else if (format.bare_images_are_empty) {
    draft.note(file, kNoLabelFile, "has no .{} file; it counts as an image without objects",
               format.extension);
    images.push_back({.record = {.path = file}, .source = file, .location = Location::kAsWritten});
  } else {
    draft.note(file, "unused_file", "has no .{} file, so it is not labelled yet; left out", format.extension);
  }
}

std::vector<std::string> files_of_line(const Draft& draft, const FileKind& is_annotation,
                                       const std::string& line, const std::string& split) {
  for (const FileKind& kind : {is_annotation, FileKind(is_image_name)}) {
    std::vector<std::string> fits =
        draft.files.with_stem(is_annotation(line) ? stem_of(line) : image_stem(line));
    std::erase_if(fits, std::not_fn(kind));
    keep_best(fits, [&](const std::string& file) {
      return 4 * shared_tail(parent_of(file), parent_of(line)) + 2 * (stem_of(file) == image_stem(line)) +
             (split_of_path(file, draft.folder) == split);
    });
    keep_best(fits, [](const std::string& file) { return is_usual_folder(name_of(parent_of(file))); });
    if (!fits.empty()) return fits;
  }
  return {};
}

std::vector<std::string> files_of_list(Draft& draft, const Layout& layout, const FilePerImage& format,
                                       const std::string& list, const std::string& split) {
  std::set<std::string> files;
  for (const std::string& line : draft.texts.read_list(list)) {
    const std::string usual = resolve_path(layout.folder, "Annotations/" + line + "." + format.extension);
    std::vector<std::string> fits =
        is_file(usual) ? std::vector{usual} : files_of_line(draft, kind_of(format), line, split);
    // A second column holds a flag, or the annotation's path.
    if (fits.empty())
      fits = files_of_line(draft, kind_of(format), line.substr(0, line.find_first_of(" \t")), split);
    if (fits.empty()) {
      draft.note(list, "unmatched_entry", "'{}' has neither an annotation file nor an image; left out",
                 excerpt(line));
    } else if (fits.size() > 1) {
      draft.note(list, kInvalidAnnotation, "'{}' could be {}", excerpt(line), name_some(fits, draft.folder));
    } else if (!files.insert(fits.front()).second) {
      draft.note(list, "repeated_image", "'{}' is listed again; read once", excerpt(line));
    }
  }
  return {files.begin(), files.end()};
}

std::vector<std::string> annotations_under(const Draft& draft, const Layout& layout,
                                           const FileKind& is_annotation, const std::string& folder) {
  std::vector<std::string> files = draft.files.under(folder);
  std::erase_if(files, [&](const std::string& file) {
    if (!is_annotation(file)) return true;
    // A broken file counts if it has an image, so that its boxes are not lost unseen.
    return partners_of(draft, file, is_annotation, is_image_name).empty() &&
           sniff(file).format != layout.format;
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
void add_unannotated_images(Draft& draft, const FilePerImage& format, const std::string& name) {
  for (const std::string& file : unclaimed_images(draft, draft.splits[name].images)) {
    if (partners_of(draft, file, is_image_name, kind_of(format)).empty()) {
      add_entry(draft, format, name, file);
    } else {
      draft.note(file, "unused_file", "is in no split, or its annotation file goes with another image");
    }
  }
}

}  // namespace

void place_image(const Draft& draft, DraftImage& image, const std::vector<std::string>& fits) {
  image.record.path = fits.size() == 1 ? fits.front() : resolve_path(parent_of(image.source), image.written);
  if (fits.size() > 1) image.rivals = name_some(fits, draft.folder);
  if (fits.size() != 1) return;
  image.location = stem_of(fits.front()) == stem_of(image.source) ? Location::kAsWritten : Location::kGuessed;
}

void read_file_per_image(Draft& draft, const Layout& layout, const FilePerImage& format) {
  index_images(draft, draft.folder);
  const std::vector<std::string> annotations =
      annotations_under(draft, layout, kind_of(format), layout.folder);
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
    members[name] = is_folder(place) ? annotations_under(draft, layout, kind_of(format), place)
                                     : files_of_list(draft, layout, format, place, name);
  }
  if (auto both = members.extract("trainval")) {
    const std::vector<std::string> val =
        members.contains("val") ? members["val"] : std::vector<std::string>();
    std::ranges::set_difference(both.mapped(), val, std::back_inserter(members["train"]));
  }

  std::set<std::string> used;
  for (const auto& [name, files] : members) {
    for (const std::string& file : files) add_entry(draft, format, name, file);
    used.insert(files.begin(), files.end());
  }
  for (const char* name : kSplitNames) {
    const bool is_listed = places.contains("trainval") || (places.contains(name) && is_file(places[name]));
    if (members.contains(name) && !is_listed) add_unannotated_images(draft, format, name);
  }
  for (const std::string& file : annotations) {
    if (!used.contains(file)) draft.note(file, "unused_file", "is in no split");
  }
}

}  // namespace frcnn
