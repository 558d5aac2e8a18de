#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace frcnn {

// The files down to `depth` folders below `folder`, sorted. It follows links, but not in circles, and leaves
// out hidden files and the litter of archivers.
std::vector<std::string> list_files(const std::string& folder, int depth);

bool is_litter(std::string_view name);  // what that leaves out
bool is_file(const std::string& path);
bool is_folder(const std::string& path);

}  // namespace frcnn
