#pragma once

#include <string>

#include "common/files.h"

namespace frcnn {

// Whether `text` reads as OWNER/NAME, and not as the path of a weights file.
bool is_hub_id(const std::string& text);

// The model.safetensors of a Hugging Face model. A copy in the hub's cache is used without the network;
// otherwise one process of the machine downloads it while the others wait.
// Reads HF_HUB_CACHE, HF_HOME, XDG_CACHE_HOME, HF_ENDPOINT, HF_HUB_OFFLINE and HF_TOKEN.
fs::path fetch_hub_weights(const std::string& id);

}  // namespace frcnn
