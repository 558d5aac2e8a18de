#pragma once

#include "data/formats/support/draft.h"

// Pascal VOC's SegmentationObject: a PNG for each image, in which the pixels of its nth object have the nth
// colour of a fixed palette.

namespace frcnn {

// Gives the draft's objects their masks, where such a file lies beside the folder Annotations.
void read_voc_masks(Draft& draft);

// Whether it lies in SegmentationObject or SegmentationClass, beside a folder Annotations.
bool is_voc_mask_picture(const std::string& file);

// The bytes of such a file, or with `by_class` of one for SegmentationClass. Earlier objects lie on top.
std::string encode_voc_masks(const ImageRecord& image, bool by_class);

}  // namespace frcnn
