#include "data/formats/support/locate.h"

#include <algorithm>
#include <unordered_map>
#include <utility>

#include "data/dataset/folder_names.h"
#include "data/files/fold.h"
#include "data/images/image_header.h"

namespace frcnn {
namespace {

// Likeliest first: the split's own folders come before those that the splits share.
std::vector<std::string> usual_folders(const Draft& draft, const std::string& source,
                                       const std::string& split) {
  const std::string beside(parent_of(source));
  const std::string_view stem = stem_of(source);
  std::vector<std::string> names{std::string(stem.substr(stem.rfind('_') + 1)), split};
  if (split == "val") names.insert(names.end(), {"valid", "validation"});
  std::vector<std::string> bases{beside, std::string(parent_of(beside)), draft.folder};
  std::vector<std::string> folders;
  if (!draft.options.images.empty()) bases = {resolve_path(draft.folder, draft.options.images)};
  const auto offer = [&](const std::string& base, const std::string& name) {
    std::string folder = resolve_path(base, name);
    if (std::ranges::count(folders, folder) == 0 && is_folder(folder)) folders.push_back(std::move(folder));
  };
  offer(bases.front(), "");
  for (const std::string& base : bases) {
    for (const std::string& name : names) {
      for (const std::string& pattern : {name, "images/" + name, name + "/images"}) offer(base, pattern);
    }
    for (const char* name : {"", "images", "Images", "JPEGImages", "data", "img", "imgs"}) offer(base, name);
  }
  return folders;
}

// The file that a URL in an annotation names, or else `written` itself.
std::string_view path_in_url(std::string_view written) {
  constexpr std::string_view kLocalFile = "/?d=";  // Label Studio's
  if (const size_t at = written.find(kLocalFile); at != written.npos)
    return written.substr(at + kLocalFile.size());
  return written.find("://") == written.npos ? written : written.substr(0, written.find('?'));
}

void guess(Draft& draft, DraftImage& image, const std::string& split) {
  const std::string_view written = path_in_url(image.written);
  std::vector<std::string> fits = draft.files.files_like(written);
  if (fits.empty() && !has_image_extension(written)) {
    fits = draft.files.with_stem(name_of(written));
    std::erase_if(fits, std::not_fn(is_image_name));
  }
  if (fits.empty()) {
    fits = draft.files.renamed_from(image_stem(written));
    std::erase_if(fits, std::not_fn(is_image_name));
  }
  keep_best(fits, [&](const std::string& file) { return place_of(file) == place_of(image.source); });
  keep_best(fits, [&](const std::string& file) { return split_of_path(file, draft.folder) == split; });
  if (fits.size() > 1) image.rivals = name_some(fits, draft.folder);
  if (fits.size() != 1) return;
  image.record.path = fits.front();
  image.location = Location::kGuessed;
}

// The files of `kind` with this stem that have none of `other_kind` in their own place.
std::vector<std::string> unpaired(const Draft& draft, std::string_view stem, const FileKind& kind,
                                  const FileKind& other_kind) {
  std::vector<std::string> files = draft.files.with_stem(stem);
  std::erase_if(files, [&](const std::string& file) {
    return !kind(file) || std::ranges::any_of(draft.files.companions_of(file), other_kind);
  });
  return files;
}

// In folders with unusual names, two namesakes go together if each is the other's closest.
std::vector<std::string> partners_elsewhere(const Draft& draft, const std::string& file,
                                            const FileKind& own_kind, const FileKind& partner_kind) {
  std::vector<std::string> partners = unpaired(draft, stem_of(file), partner_kind, own_kind);
  if (partners.empty()) return partners;
  const auto closeness = [&](const std::string& a, const std::string& b) {
    return 2 * shared_tail(parent_of(a), parent_of(b)) +
           (split_of_path(a, draft.folder) == split_of_path(b, draft.folder));
  };
  keep_best(partners, [&](const std::string& partner) { return closeness(file, partner); });
  const std::vector<std::string> rivals = unpaired(draft, stem_of(file), own_kind, partner_kind);
  std::erase_if(partners, [&](const std::string& partner) {
    return std::ranges::any_of(rivals, [&](const std::string& rival) {
      return parent_of(rival) != parent_of(file) && closeness(rival, partner) >= closeness(file, partner);
    });
  });
  return partners;
}

// Likewise, where a tool has renamed one of the two and neither has another partner.
std::vector<std::string> renamed_partners(const Draft& draft, const std::string& file,
                                          const FileKind& own_kind, const FileKind& partner_kind) {
  const auto candidates = [&](const std::string& of, const FileKind& kind, const FileKind& other_kind) {
    std::vector<std::string> files = draft.files.renamed_from(stem_of(of));
    std::erase_if(files, [&](const std::string& other) {
      return !kind(other) || std::ranges::any_of(draft.files.with_stem(stem_of(other)), other_kind);
    });
    keep_best(files, [&](const std::string& other) { return place_of(other) == place_of(of); });
    return files;
  };
  std::vector<std::string> partners = candidates(file, partner_kind, own_kind);
  std::erase_if(partners, [&](const std::string& partner) {
    return candidates(partner, own_kind, partner_kind) != std::vector{file};
  });
  return partners;
}

bool find_in(const std::vector<std::string>& folders, const std::string& name, DraftImage& image) {
  for (const std::string& folder : folders) {
    std::string path = resolve_path(folder, name);
    if (!is_file(path)) continue;
    image.record.path = std::move(path);
    image.location = name == image.written ? Location::kAsWritten : Location::kGuessed;
    return true;
  }
  return false;
}

}  // namespace

void locate_images(Draft& draft, std::vector<DraftImage>& images, const std::string& source,
                   const std::string& split) {
  const std::vector<std::string> folders = usual_folders(draft, source, split);
  bool indexed = false;
  for (DraftImage& image : images) {
    image.record.path = resolve_path(folders.front(), image.written);
    if (draft.images == Images::kNotNeeded) continue;
    if (find_in(folders, image.written, image)) continue;
    if (const std::string plain = without_percent_escapes(image.written);
        plain != image.written && find_in(folders, plain, image)) {
      continue;
    }
    if (!std::exchange(indexed, true)) {
      const bool is_a_part = draft.path != draft.folder && is_usual_folder(name_of(draft.folder));
      index_images(draft, is_a_part ? std::string(parent_of(draft.folder)) : draft.folder);
    }
    guess(draft, image, split);
  }
}

std::vector<std::string> partners_of(const Draft& draft, const std::string& file, const FileKind& own_kind,
                                     const FileKind& partner_kind) {
  const std::vector<std::string> companions = draft.files.companions_of(file);
  std::vector<std::string> partners;
  std::ranges::copy_if(companions, std::back_inserter(partners), partner_kind);
  if (partners.empty()) {
    partners = partners_elsewhere(draft, file, own_kind, partner_kind);
    return partners.empty() ? renamed_partners(draft, file, own_kind, partner_kind) : partners;
  }
  std::erase_if(partners, [&](const std::string& partner) {
    const auto spells_it_so = [&](const std::string& own) {
      return own_kind(own) && stem_of(own) == stem_of(partner);
    };
    return stem_of(partner) != stem_of(file) && std::ranges::any_of(companions, spells_it_so);
  });
  keep_best(partners, [&](const std::string& partner) {
    return 2 * (stem_of(partner) == stem_of(file)) + (parent_of(partner) == parent_of(file));
  });
  return partners;
}

void index_images(Draft& draft, const std::string& folder) {
  draft.files.add_tree(folder);
  if (!draft.options.images.empty()) {
    draft.files.add_tree(resolve_path(draft.folder, draft.options.images));
  } else if (!draft.files.has_images_under(folder)) {
    draft.files.add_surroundings(folder);
  }
}

std::vector<std::string> unclaimed_images(Draft& draft, const std::vector<DraftImage>& neighbours) {
  std::set<std::string_view> claimed, folders;
  for (const DraftImage* image : draft.all_images()) claimed.insert(image->record.path);
  for (const DraftImage& image : neighbours) {
    if (image.location != Location::kUnknown) folders.insert(parent_of(image.record.path));
  }
  std::vector<std::string> files;
  for (const std::string_view folder : folders) {
    std::ranges::copy_if(
        list_files(std::string(folder), 0), std::back_inserter(files),
        [&](const std::string& file) { return !claimed.contains(file) && is_image_name(file); });
  }
  return files;
}

void settle_guesses(Draft& draft) {
  std::unordered_map<std::string, std::vector<DraftImage*>> claims;
  std::vector<DraftImage*> guesses = draft.all_images();
  std::erase_if(guesses, [](const DraftImage* image) { return image->location != Location::kGuessed; });
  if (guesses.empty()) return;
  for (DraftImage* image : draft.all_images()) claims[image->record.path].push_back(image);
  for (DraftImage* image : guesses) {
    const auto is_rival = [&](const DraftImage* other) {
      return other != image && (other->location == Location::kAsWritten || other->written != image->written);
    };
    const std::string found(relative_to(image->record.path, draft.folder));
    if (std::ranges::none_of(claims.at(image->record.path), is_rival)) {
      draft.note(image->source, "resolved_path", "'{}' was found as {}", image->written, found);
      continue;
    }
    image->location = Location::kUnknown;
    image->rivals = found + ", which another entry names too";
    image->record.path = resolve_path(parent_of(image->source), image->written);
  }
}

}  // namespace frcnn
