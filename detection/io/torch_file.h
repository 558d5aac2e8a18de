#pragma once

#include "detection/io/safetensors.h"

namespace frcnn {

// Whether the file starts as those of torch.save do, or is named so and is no safetensors file. InputError if
// it cannot be read.
bool is_torch_file(const fs::path& path);

// The state dict in a file of torch.save, in the zip format or the one before PyTorch 1.6, or in a pickle of
// NumPy's arrays. Nothing in the file is run. InputError naming it if it is damaged, holds no state dict, or
// would unpack to many times its size.
TensorMap read_torch_file(const fs::path& path);

// A dict of tensors that torch.load reads with weights_only=True. Atomic.
void write_torch_file(const fs::path& path, const TensorMap& tensors);

}  // namespace frcnn
