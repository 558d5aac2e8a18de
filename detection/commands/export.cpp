#include "detection/commands/export.h"

#include "common/error.h"
#include "common/log.h"
#include "common/require.h"
#include "common/text.h"
#include "data/dataset/classes.h"
#include "detection/commands/inference_request.h"
#include "detection/deploy/onnx/export.h"
#include "detection/io/model_source.h"
#include "detection/io/outputs.h"
#include "detection/io/torchvision.h"

namespace frcnn {
namespace {

std::string format_of(const fs::path& out) {
  const std::string extension = lower_case(out.extension().string());
  if (extension == ".safetensors") return "safetensors";
  return extension == ".pth" || extension == ".pt" ? "torchvision" : "onnx";
}

void check_request(const ExportRequest& request, const std::string& format) {
  if (format != "onnx" && format != "safetensors" && format != "torchvision") {
    throw InputError("--format is '{}', but must be onnx, safetensors or torchvision", format);
  }
  const char* onnx_option = request.size ? "--size" : (request.batch ? "--batch" : "--fp16");
  if (format != "onnx" && (request.size || request.batch || request.fp16_weights))
    throw InputError("{} is for --format onnx only", onnx_option);
  if (request.batch && !request.size) throw InputError("--batch needs --size");
  if (request.size) {
    for (const int side : {request.size->height, request.size->width})
      require_between("a side of --size", side, 1, 16384);
  }
  require_keys_of_inference(request.overrides, "export");
  if (request.out.empty() && format != "onnx")
    throw InputError("--format {} needs --out, the file to write", format);
}

}  // namespace

fs::path export_model(const ExportRequest& request) {
  fs::path out = request.out;
  const std::string format = request.format.value_or(format_of(out));
  check_request(request, format);
  const ModelSource source = ModelSource::find(request.model, "MODEL");
  if (out.empty())
    out = fs::path(source.is_fetched ? source.file.filename() : source.file).replace_extension(".onnx");
  Outputs outputs;
  outputs.add("--out", out, OutputKind::kExport);
  outputs.spare(source.file);
  outputs.check();
  Model model = source.read();
  apply_overrides(model.config, request.overrides);
  chosen_classes(model.classes, model.config.test.classes);  // refuses unknown names
  check_min_score(request.min_score, model.config);
  model.min_score = request.min_score.value_or(model.min_score);
  if (format == "onnx") {
    export_onnx(model, {request.size, request.batch.value_or(1), request.fp16_weights, request.min_score},
                out);
    if (const int tile = model.config.input.tile; tile > 0)
      log_info(
          "The graph takes one tile, of up to {0} x {0} pixels; examples/python/detect_onnx.py tiles and "
          "merges",
          tile);
  } else if (format == "safetensors") {
    write_export(out, model);
  } else {
    float& floor = model.config.test.detections.min_score;
    floor = std::max(floor, static_cast<float>(request.min_score.value_or(0)));
    log_info("It fits this torchvision model:\n\n{}\n", export_torchvision(std::move(model), out));
  }
  return out;
}

}  // namespace frcnn
