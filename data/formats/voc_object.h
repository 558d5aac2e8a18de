#pragma once

#include "data/formats/draft.h"
#include "data/formats/xml_file.h"

namespace frcnn {

// Adds the boxes of an <object> to `image`: its <bndbox>, or else the bounds of its turned box or polygon.
void read_voc_object(Draft& draft, XmlFile& xml, pugi::xml_node node, DraftImage& image, ShapeCounts& counts);

}  // namespace frcnn
