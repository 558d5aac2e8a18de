#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

// Paths as strings with forward slashes. Nothing here touches the disk.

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

// The first few of `paths`, relative to `folder`, for a message.
std::string name_some(std::vector<std::string> paths, std::string_view folder);

}  // namespace frcnn
