#include "detection/io/weight_check.h"

#include <fmt/core.h>

#include <set>

namespace frcnn {

std::string find_mismatch(const TensorMap& tensors, const std::vector<TensorSpec>& specs) {
  std::set<std::string> names;
  for (const TensorSpec& spec : specs) {
    const auto found = tensors.find(spec.name);
    if (found == tensors.end()) return fmt::format("'{}' is missing", spec.name);
    if (found->second.shape != spec.shape) {
      return fmt::format("'{}' has the shape {}, where the model needs {}", spec.name,
                         shape_text(found->second.shape), shape_text(spec.shape));
    }
    if (found->second.type != DType::kF32) return fmt::format("'{}' is not float32", spec.name);
    names.insert(spec.name);
  }
  for (const auto& [name, tensor] : tensors) {
    if (!names.contains(name)) return fmt::format("'{}' has no place in the model", name);
  }
  return {};
}

}  // namespace frcnn
