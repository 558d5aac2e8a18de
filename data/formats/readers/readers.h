#pragma once

#include "data/formats/support/draft.h"
#include "data/formats/support/layout.h"

namespace frcnn {

// Each fills the draft's classes and splits. `read_NAME` is in NAME.cpp.
void read_coco(Draft& draft, const Layout& layout);
void read_csv(Draft& draft, const Layout& layout);
void read_cvat(Draft& draft, const Layout& layout);
void read_dota(Draft& draft, const Layout& layout);
void read_labelme(Draft& draft, const Layout& layout);
void read_voc(Draft& draft, const Layout& layout);
void read_yolo(Draft& draft, const Layout& layout);

}  // namespace frcnn
