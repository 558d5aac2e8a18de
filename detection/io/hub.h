#pragma once

#include <string>

#include "detection/io/cache.h"

namespace frcnn {

// Whether `text` reads as OWNER/NAME or OWNER/NAME@REVISION, and not as the path of a weights file.
bool is_hub_id(const std::string& text);

// The model.safetensors of a Hugging Face model. A copy in the hub's cache is used without the network;
// otherwise one process of the machine downloads it while the others wait.
// The cache, the endpoint and the token are those that the hub's own client would take.
CachedFile fetch_hub_weights(const std::string& text);

}  // namespace frcnn
