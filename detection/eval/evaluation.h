#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "detection/eval/measure.h"
#include "detection/eval/results.h"

namespace frcnn {

// COCO's twelve numbers and VOC's two, from 0 to 1. Each is empty where there is no object to find.
struct Metrics {
  std::optional<double> ap, ap50, ap75, ap_small, ap_medium, ap_large;
  std::optional<double> ar1, ar10, ar100, ar_small, ar_medium, ar_large;  // `ar100` is at `max_detections`
  std::optional<double> ar50, ar75;                                       // which COCO gives for keypoints
  std::optional<double> voc_11_point, voc_all_points;

  // The highest precision at IoU 0.5 for a recall of at least 0, 0.01, ... 1; empty if there is no object.
  std::vector<double> precision_by_recall;
};

struct MetricField {
  const char* name;
  std::optional<double> Metrics::* value;
};

inline constexpr std::array<MetricField, 14> kMetricFields{{
    {"AP", &Metrics::ap},
    {"AP50", &Metrics::ap50},
    {"AP75", &Metrics::ap75},
    {"APs", &Metrics::ap_small},
    {"APm", &Metrics::ap_medium},
    {"APl", &Metrics::ap_large},
    {"AR1", &Metrics::ar1},
    {"AR10", &Metrics::ar10},
    {"AR100", &Metrics::ar100},
    {"ARs", &Metrics::ar_small},
    {"ARm", &Metrics::ar_medium},
    {"ARl", &Metrics::ar_large},
    {"VOC_AP_11_point", &Metrics::voc_11_point},
    {"VOC_AP_all_points", &Metrics::voc_all_points},
}};

// What the detections from a score on achieve, at IoU 0.5.
struct OperatingPoint {
  double score_threshold = 0;
  int kept = 0;
  int correct = 0;
  int objects = 0;
  int miscounted = 0;  // the sum, over images and classes, of the difference between those two counts

  std::optional<double> precision() const;
  std::optional<double> recall() const;
  std::optional<double> f1() const;
  std::optional<double> count_bias() const;   // how far the total count is above the truth, as a share of it
  std::optional<double> count_error() const;  // `miscounted`, as a share of the objects
};

struct PointField {
  const char* name;
  const char* title;
  std::optional<double> (OperatingPoint::*value)() const;
};

inline constexpr std::array<PointField, 5> kPointFields{{
    {"precision", "precision", &OperatingPoint::precision},
    {"recall", "recall", &OperatingPoint::recall},
    {"f1", "F1", &OperatingPoint::f1},
    {"count_bias", "count bias", &OperatingPoint::count_bias},
    {"count_error", "count error", &OperatingPoint::count_error},
}};

// How the results depend on the score threshold. A chosen threshold lies midway between the last score that
// is kept and the next.
struct Thresholds {
  OperatingPoint shared;                         // at Evaluation::outcome_threshold
  std::optional<OperatingPoint> best_f1;         // empty if no detection is correct
  std::optional<OperatingPoint> unbiased_count;  // empty if there are fewer detections than objects
  std::vector<OperatingPoint> by_threshold;      // at 0, 0.01, ... 1; empty if there is no object
};

struct ClassEvaluation : Metrics, Thresholds {
  std::string name;
  int objects = 0;  // crowds and difficult objects aside
};

// What became of the detections from a score threshold on, at IoU 0.5, and of the objects.
struct Outcomes {
  int objects = 0;
  int correct = 0;
  int duplicate = 0;      // on an object of its class that a higher score has found
  int wrong_class = 0;    // on an object of another class
  int poor_location = 0;  // at IoU 0.1 to 0.5 with some object
  int background = 0;     // at IoU below 0.1 with every object
  int missed = 0;         // objects not found, nor the target of a wrong class or a poor location

  int false_detections() const { return duplicate + wrong_class + poor_location + background; }
  int mistakes() const { return false_detections() + objects - correct; }
};

struct ErrorField {
  const char* name;
  const char* title;
  int Outcomes::* count;
};

inline constexpr std::array<ErrorField, 5> kErrorFields{{
    {"wrong_class", "wrong class", &Outcomes::wrong_class},
    {"poor_location", "poor location", &Outcomes::poor_location},
    {"duplicate", "duplicate", &Outcomes::duplicate},
    {"background", "background", &Outcomes::background},
    {"missed", "missed", &Outcomes::missed},
}};

// A cell of the confusion matrix. The label after the last class stands for no object, or no detection.
struct Confusion {
  int truth;
  int predicted;

  auto operator<=>(const Confusion&) const = default;
};

// A confident detection that speaks against the labels: it has no box, or one of another class.
struct SuspectLabel {
  Result result;
  std::optional<int> labelled;  // the other class
  double suspicion = 0;
  size_t image = 0;  // an index into the split
  Id image_id;
  std::string file_name;
};

// The inherited metrics are means over the classes that have objects. The thresholds pool all classes.
struct Evaluation : Metrics, Thresholds {
  int images = 0;
  int max_detections = 0;
  std::vector<ClassEvaluation> per_class;

  // The rest counts the detections that reach this score.
  double outcome_threshold = 0.5;
  Outcomes outcomes;
  std::vector<Outcomes> per_image;
  std::map<Confusion, int> confusion;        // the cells that are not zero
  std::vector<SuspectLabel> suspect_labels;  // the likeliest first

  Measure measure = Measure::kBoxes;
  Overlap overlap = kBoxIou;          // that it went by
  std::vector<Evaluation> of_shapes;  // by the measure of each other head of the model

  // The one whose AP ranks checkpoints: that of the last head for which the split has labels.
  const Evaluation& leading() const;
};

struct EvaluationSettings {
  // This many of each class's highest scores count in an image.
  int max_detections = 100;
  std::optional<double> outcome_threshold;  // by default that of the best F1, or else 0.5
  Overlap overlap = kBoxIou;
  bool warns_of_limit = true;
};

// COCO's evaluation, for boxes equal to pycocotools', and the analysis of thresholds and errors.
Evaluation evaluate(const Split& split, const std::vector<ClassInfo>& classes, const SplitResults& results,
                    const EvaluationSettings& settings);

// Likewise by any measure, whose shapes every result must have; masks as runs. `skeleton` is that of
// keypoints.
Evaluation evaluate_by(Measure measure, Split split, const std::vector<ClassInfo>& classes,
                       const SplitResults& results, EvaluationSettings settings,
                       const Skeleton& skeleton = {});

// An image's objects as `measure` needs them. Those without such a shape are neither found nor missed, except
// that an upright box is a rotated one too.
ImageRecord as_measured(ImageRecord image, Measure measure);

// COCO counts this many detections with keypoints. `evaluate_heads` does so unless an image has more objects.
constexpr int kCocoPoseLimit = 20;

// Of boxes, and in `of_shapes` of each of `kinds`.
Evaluation evaluate_heads(const Split& split, const std::vector<ClassInfo>& classes,
                          const SplitResults& results, const EvaluationSettings& settings,
                          const ShapeKinds& kinds);

// Neither ends in a newline.
std::string to_json(const Evaluation& evaluation);
std::string to_table(const Evaluation& evaluation);

// A share as a percentage with one decimal, or "-".
std::string percent(std::optional<double> share);

// The threshold with three decimals, or "-".
std::string threshold_text(const std::optional<OperatingPoint>& point);

}  // namespace frcnn
