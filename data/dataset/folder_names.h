#pragma once

#include "data/files/paths.h"

// What the names of files and folders say about a dataset's layout.

namespace frcnn {

// The runs of letters in `name`, in lower case.
std::vector<std::string> words_of(std::string_view name);

// "train", "val" or "test" for these and their aliases (valid, val2017, train_images); otherwise empty.
std::string split_named(std::string_view name);

// The split that the innermost of the folders in `relative` is named for; otherwise empty.
std::string split_of_folder(std::string_view relative);
std::string split_of_path(std::string_view file, std::string_view top);  // by its folders below `top`

// Whether a folder is named for what it holds (images, labels, Annotations) or for a split.
bool is_usual_folder(std::string_view name);

// A file's folder without the names that only tell images from annotations, so that the two have one place.
std::string place_of(std::string_view file);

}  // namespace frcnn
