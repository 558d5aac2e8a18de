#pragma once

#include <string>

namespace frcnn {

// What to write in place of a setting as other trainers spell it, such as "train.epochs=30" for `epochs` and
// 30. Empty if `name` is not known as one.
std::string our_spelling(const std::string& name, const std::string& value);

}  // namespace frcnn
