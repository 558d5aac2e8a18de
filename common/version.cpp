#include "common/version.h"

namespace frcnn {

const char* version() { return FRCNN_VERSION; }

}  // namespace frcnn
