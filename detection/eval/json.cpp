#include <nlohmann/json.hpp>

#include "common/text.h"
#include "detection/eval/evaluation.h"

namespace frcnn {
namespace {

using Json = nlohmann::ordered_json;

Json or_null(std::optional<double> value) { return value ? Json(*value) : Json(); }

Json metrics_json(const Metrics& metrics) {
  Json json;
  for (const MetricField& field : kMetricFields) json[field.name] = or_null(metrics.*field.value);
  return json;
}

Json curve_json(const Metrics& metrics) { return metrics.ap ? Json(metrics.precision_by_recall) : Json(); }

void add_point(Json& json, const OperatingPoint& point) {
  for (const PointField& field : kPointFields) json[field.name] = or_null((point.*field.value)());
}

Json best_f1_json(const OperatingPoint& point) {
  Json json;
  json["score_threshold"] = point.score_threshold;
  json["f1"] = or_null(point.f1());
  json["precision"] = or_null(point.precision());
  json["recall"] = or_null(point.recall());
  return json;
}

void add_thresholds(Json& json, const Thresholds& thresholds) {
  add_point(json, thresholds.shared);
  json["best_f1"] = thresholds.best_f1 ? best_f1_json(*thresholds.best_f1) : Json();
  Json& unbiased = json["unbiased_count"];
  if (thresholds.unbiased_count) {
    unbiased["score_threshold"] = thresholds.unbiased_count->score_threshold;
    add_point(unbiased, *thresholds.unbiased_count);
  }
  Json& curves = json["by_threshold"];
  for (const OperatingPoint& point : thresholds.by_threshold) {
    curves["score_threshold"].push_back(point.score_threshold);
    for (const PointField& field : kPointFields)
      curves[field.name].push_back(or_null((point.*field.value)()));
  }
}

Json per_class_json(const Evaluation& evaluation) {
  Json json = Json::object();
  for (const ClassEvaluation& of_class : evaluation.per_class) {
    Json& entry = json[of_class.name] = metrics_json(of_class);
    entry["objects"] = of_class.objects;
    add_thresholds(entry, of_class);
    entry["precision_by_recall"] = curve_json(of_class);
  }
  return json;
}

Json suspects_json(const Evaluation& evaluation) {
  Json json = Json::array();
  for (const SuspectLabel& suspect : evaluation.suspect_labels) {
    const Result& result = suspect.result;
    Json& entry = json.emplace_back();
    entry["image"] = suspect.file_name;
    entry["image_id"] = Json::parse(suspect.image_id.json(), nullptr, /*allow_exceptions=*/false);
    if (entry["image_id"].is_discarded()) entry["image_id"] = suspect.image_id.text;
    entry["kind"] = suspect.labelled ? "wrong_class" : "missing";
    entry["box"] = {result.x, result.y, result.x + result.width, result.y + result.height};
    entry["score"] = result.score;
    entry["predicted"] = evaluation.per_class[result.label].name;
    entry["labelled"] = suspect.labelled ? Json(evaluation.per_class[*suspect.labelled].name) : Json();
  }
  return json;
}

Json errors_json(const Evaluation& evaluation) {
  Json json;
  json["score_threshold"] = evaluation.outcome_threshold;
  json["correct"] = evaluation.outcomes.correct;
  for (const ErrorField& field : kErrorFields) json[field.name] = evaluation.outcomes.*field.count;
  return json;
}

Json confusion_json(const Evaluation& evaluation) {
  const auto name = [&](size_t label) {
    return label < evaluation.per_class.size() ? Json(evaluation.per_class[label].name) : Json();
  };
  Json json = Json::array();
  for (const auto& [cell, count] : evaluation.confusion) {
    Json& entry = json.emplace_back();
    entry["truth"] = name(cell.truth);
    entry["predicted"] = name(cell.predicted);
    entry["count"] = count;
  }
  return json;
}

Json evaluation_json(const Evaluation& evaluation) {
  Json json = metrics_json(evaluation);
  if (evaluation.measure == Measure::kKeypoints) {
    json["AR"] = or_null(evaluation.ar100);
    json["AR50"] = or_null(evaluation.ar50);
    json["AR75"] = or_null(evaluation.ar75);
  }
  json["iou"] = name_of(evaluation.measure);
  json["images"] = evaluation.images;
  json["objects"] = evaluation.outcomes.objects;
  json["max_detections"] = evaluation.max_detections;
  add_thresholds(json, evaluation);
  json["errors"] = errors_json(evaluation);
  json["confusion"] = confusion_json(evaluation);
  json["precision_by_recall"] = curve_json(evaluation);
  json["per_class"] = per_class_json(evaluation);
  json["suspect_labels"] = suspects_json(evaluation);
  for (const Evaluation& of_shape : evaluation.of_shapes)
    json[name_of(of_shape.measure)] = evaluation_json(of_shape);
  return json;
}

}  // namespace

std::string to_json(const Evaluation& evaluation) { return json_text(evaluation_json(evaluation)); }

}  // namespace frcnn
