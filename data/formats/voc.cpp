#include "common/text.h"
#include "data/files/limits.h"
#include "data/files/paths.h"
#include "data/formats/file_per_image.h"
#include "data/formats/label_journal.h"
#include "data/formats/locate.h"
#include "data/formats/readers.h"
#include "data/formats/text_file.h"
#include "data/formats/voc_object.h"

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

DraftImage read_entry(Draft& draft, const std::string& file) {
  DraftImage image{.source = file};
  std::string filename;
  draft.try_file(file, [&] { filename = read_annotation(draft, image); });
  locate_image(draft, image, filename);
  return image;
}

}  // namespace

void read_voc(Draft& draft, const Layout& layout) {
  const bool is_being_labelled = is_file(resolve_path(layout.folder, kJournalName));
  read_file_per_image(draft, layout,
                      {.extension = "xml", .read = read_entry, .bare_images_are_empty = !is_being_labelled});
}

}  // namespace frcnn
