#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

// Paths as strings with forward slashes. Only `is_image_name` touches the disk.

namespace frcnn {

inline constexpr std::array kUsualImageExtensions{"jpg",  "jpeg", "jpe", "jfif", "mpo", "png",  "webp", "tif",
                                                  "tiff", "bmp",  "pgm", "ppm",  "gif", "heic", "avif"};

// Absolute, without dots or a slash at the end.
std::string normal_path(const std::string& path);

// Where a path leads that a file in `folder` holds, with slashes either way.
std::string resolve_path(std::string_view folder, std::string_view written);

std::string_view parent_of(std::string_view path);
std::string_view name_of(std::string_view path);  // after the last slash of either kind
std::string_view stem_of(std::string_view path);
std::string extension_of(std::string_view path);                // in lower case, without the dot
bool is_under(std::string_view path, std::string_view folder);  // or equal to it
std::string_view relative_to(std::string_view path, std::string_view folder);  // unchanged if not under it

// One of the usual ones. Hold-outs depend on these two, whose results must never change.
bool has_image_extension(std::string_view path);
std::string_view image_stem(std::string_view path);  // keeps any other extension

// Whether a dataset counts the file among its images. With an image's extension it does, so that a damaged
// one is reported. Under any other absolute path its contents decide, unless it is named as annotations are,
// or as the backup of an image beside it.
bool is_image_name(std::string_view path);

// What stays of a path when it moves between systems: no letter case, accents, %20 or backslashes.
std::string fold(std::string_view path);

// With each accent joined to its letter, so that names which look the same are.
std::string composed(std::string_view name);

// `fold` for Latin letters alone. Hold-outs depend on its results, which must never change.
std::string fold_latin(std::string_view path);

// How many names at the ends of two paths are the same once folded.
int shared_tail(std::string_view a, std::string_view b);

}  // namespace frcnn
