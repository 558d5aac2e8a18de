#pragma once

#include <functional>
#include <string>
#include <vector>

#include "data/formats/support/draft.h"

// Finding the images that annotations name, and the other way round.

namespace frcnn {

// Finds each image by its written name: in the usual folders around the file `source` that names it, or
// else wherever exactly one file of the dataset fits.
void locate_images(Draft& draft, std::vector<DraftImage>& images, const std::string& source,
                   const std::string& split);

// The files of the other kind that go with `file` by their stem: an annotation's images, or an image's
// annotations. More than one means that it cannot be told.
using FileKind = std::function<bool(std::string_view)>;
std::vector<std::string> partners_of(const Draft& draft, const std::string& file, const FileKind& own_kind,
                                     const FileKind& partner_kind);

// Makes the index hold the images of the annotations under `folder`, wherever they may lie.
void index_images(Draft& draft, const std::string& folder);

// The images in the folders of `neighbours` that are in none of the draft's splits.
std::vector<std::string> unclaimed_images(Draft& draft, const std::vector<DraftImage>& neighbours);

// Withdraws the guesses that two images share, and notes the others.
void settle_guesses(Draft& draft);

}  // namespace frcnn
