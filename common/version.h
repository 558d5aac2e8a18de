#pragma once

namespace frcnn {

// The release, and the commit where the source was a git checkout: 0.1.0+g1a2b3c4.
const char* version();

}  // namespace frcnn
