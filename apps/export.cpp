#include "detection/commands/export.h"

#include <utility>

#include "apps/commands.h"
#include "common/log.h"

namespace frcnn {
namespace {

ImageSize parse_size(const std::string& text) {
  const std::vector<std::string> parts = split(text, 'x');
  const auto side = [&](size_t index) {
    const std::optional<int64_t> number = parts.size() == 2 ? parse_integer(parts[index]) : std::nullopt;
    if (number && std::in_range<int>(*number)) return static_cast<int>(*number);
    throw InputError("--size is '{}', but must be HEIGHTxWIDTH, such as 480x640", text);
  };
  return {side(0), side(1)};
}

}  // namespace

int export_command(Arguments& arguments) {
  ExportRequest request;
  std::string format, size;
  int batch = 0;
  arguments.required("MODEL", request.model, kModelHelp);
  arguments.optional("KEY=VALUE", request.overrides,
                     "Changes to the model's settings under input, test, cpu and gpu");
  arguments.optional("--format", format,
                     "onnx, safetensors or torchvision; by default that of --out's extension, or onnx");
  arguments.optional("--out", request.out,
                     "The file to write; for ONNX, by default the model's name with .onnx");
  arguments.optional(
      "--min-score", request.min_score,
      "The lowest score that the exported model gives; by default ONNX leaves that to its caller");
  arguments.optional("--size", size, "ONNX: takes float images of this fixed HEIGHTxWIDTH");
  arguments.optional("--batch", batch, "ONNX: the number of images of --size (default 1)");
  arguments.flag("--fp16", request.fp16_weights, "ONNX: stores the weights in half precision");
  arguments.parse();
  if (arguments.given("--format")) request.format = format;
  if (arguments.given("--size")) request.size = parse_size(size);
  if (arguments.given("--batch")) request.batch = batch;

  log_info("Wrote {}", export_model(request).string());
  return 0;
}

}  // namespace frcnn
