#pragma once

#include "detection/eval/evaluation.h"

namespace frcnn {

// The confusion matrix as a card. Of many classes it shows those with the most errors, and sums the others.
std::string confusion_table_html(const Evaluation& evaluation);

}  // namespace frcnn
