#pragma once

#include "data/formats/yolo_description.h"

namespace frcnn {

// Label Studio numbers a YOLO export's rows by the ids in its notes.json, while classes.txt may be in another
// order. Where there is such a file, and it has the names of `description` or that has none, its ids hold.
void apply_label_studio_notes(Draft& draft, const Layout& layout, YoloDescription& description);

}  // namespace frcnn
