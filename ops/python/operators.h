#pragma once

namespace frcnn {

// Registers torch.ops.frcnn. This must not be called in another LibTorch than the one built against.
void register_operators();

}  // namespace frcnn
