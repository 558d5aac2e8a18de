#include <algorithm>
#include <set>

#include "data/dataset/folder_names.h"
#include "data/formats/readers.h"
#include "data/formats/sniff.h"
#include "data/formats/table_columns.h"
#include "data/formats/table_file.h"

namespace frcnn {
namespace {

// A table that is named for a split and seems to have boxes counts even if its header is not understood, so
// that the split is not lost unseen.
Layout with_broken_tables(Draft& draft, Layout layout) {
  if (draft.path != draft.folder) return layout;
  for (const std::string& file : draft.files.under(layout.folder)) {
    if (!is_table_name(file) || std::ranges::count(layout.sources, file) > 0) continue;
    if (split_of_file(file, layout.folder) == "all") continue;
    if (has_rows_like_boxes(peek_text(file))) {
      layout.sources.push_back(file);
    } else {
      draft.note(file, "unused_file", "is not read: it is no table of boxes");
    }
  }
  return layout;
}

// Most tools write no row for an image without boxes, but nor has one that nobody has looked at.
void note_images_without_rows(Draft& draft) {
  std::set<std::string> listed, folders;
  for (const auto& [name, split] : draft.splits) {
    for (const DraftImage& image : split.images) {
      if (image.location == Location::kUnknown) continue;
      listed.insert(image.record.path);
      folders.emplace(parent_of(image.record.path));
    }
  }
  for (const std::string& folder : folders) {
    for (const std::string& file : list_files(folder, 0)) {
      if (!listed.contains(file) && is_image_name(file))
        draft.note(file, "unused_file",
                   "has no row; one with only its name makes it an image without objects");
    }
  }
}

}  // namespace

void read_csv(Draft& draft, const Layout& layout) {
  for (const auto& entry : split_files(draft, with_broken_tables(draft, layout))) {
    draft.try_file(entry.second, [&] {
      for (auto& [split, images] : read_table(draft, entry.second, entry.first))
        std::ranges::move(images, std::back_inserter(draft.splits[split].images));
    });
  }
  const bool is_whole = std::ranges::count(draft.problems, kInvalidAnnotation, &Problem::kind) == 0;
  if (draft.path == draft.folder && is_whole) note_images_without_rows(draft);
}

}  // namespace frcnn
