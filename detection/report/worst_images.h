#pragma once

#include "detection/report/html_report.h"

namespace frcnn {

// The images with the most mistakes, embedded, under their objects and detections; empty if none has any.
std::string worst_images_html(const ReportInput& input);

}  // namespace frcnn
