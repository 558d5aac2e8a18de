#include "detection/deploy/onnx/export.h"

#include "apps/commands.h"
#include "common/error.h"
#include "common/log.h"
#include "common/require.h"
#include "common/text.h"
#include "data/dataset/classes.h"
#include "detection/io/model_source.h"
#include "detection/io/outputs.h"
#include "detection/io/torchvision.h"

namespace frcnn {
namespace {

ImageSize parse_size(const std::string& text) {
  const std::vector<std::string> parts = split(text, 'x');
  std::vector<int> sides;
  for (const std::string& part : parts) {
    const std::optional<int64_t> side = parse_integer(part);
    if (!side || parts.size() != 2) break;
    require_between("a side of --size", static_cast<double>(*side), 1, 16384);
    sides.push_back(static_cast<int>(*side));
  }
  if (sides.size() != 2) throw InputError("--size is '{}', but must be HEIGHTxWIDTH, such as 480x640", text);
  return {sides[0], sides[1]};
}

std::string format_of(const fs::path& out) {
  const std::string extension = lower_case(out.extension().string());
  if (extension == ".safetensors") return "safetensors";
  return extension == ".pth" || extension == ".pt" ? "torchvision" : "onnx";
}

void check_call(const Arguments& arguments, const std::string& format,
                const std::vector<std::string>& overrides) {
  if (format != "onnx" && format != "safetensors" && format != "torchvision") {
    throw InputError("--format is '{}', but must be onnx, safetensors or torchvision", format);
  }
  for (const char* option : {"--size", "--batch", "--fp16"}) {
    if (format != "onnx" && arguments.given(option)) throw InputError("{} is for --format onnx only", option);
  }
  if (arguments.given("--batch") && !arguments.given("--size")) throw InputError("--batch needs --size");
  for (const std::string& change : overrides) {
    if (change.starts_with("input.") || change.starts_with("test.")) continue;
    throw InputError("'{}': an export can change only the keys under `input` and `test`", change);
  }
}

}  // namespace

int export_command(Arguments& arguments) {
  std::string path;
  std::vector<std::string> overrides;
  std::string format;
  std::string out;
  std::string size;
  OnnxOptions onnx;
  arguments.required("MODEL", path, kModelHelp);
  arguments.optional("KEY=VALUE", overrides, "Changes to the model's `input` and `test` settings");
  arguments.optional("--format", format,
                     "onnx, safetensors or torchvision; by default that of --out's extension, or onnx");
  arguments.optional("--out", out, "The file to write; for ONNX, by default the model's name with .onnx");
  arguments.optional("--size", size, "ONNX: takes float images of this fixed HEIGHTxWIDTH");
  arguments.optional("--batch", onnx.batch, "ONNX: the number of images of --size (default 1)");
  arguments.flag("--fp16", onnx.fp16_weights, "ONNX: stores the weights in half precision");
  arguments.parse();
  if (!arguments.given("--format")) format = format_of(out);
  check_call(arguments, format, overrides);
  if (out.empty() && format != "onnx") throw InputError("--format {} needs --out, the file to write", format);
  if (arguments.given("--size")) onnx.size = parse_size(size);

  const ModelSource source = ModelSource::find(path, "MODEL");
  if (out.empty())
    out = fs::path(source.is_fetched ? source.file.filename() : source.file).replace_extension(".onnx");
  Outputs outputs;
  outputs.add("--out", out, OutputKind::kExport);
  outputs.spare(source.file);
  outputs.check();
  Model model = source.read();
  apply_overrides(model.config, overrides);
  chosen_classes(model.classes, model.config.test.classes);  // refuses unknown names
  if (format == "onnx") {
    export_onnx(model, onnx, out);
    if (const int tile = model.config.input.tile; tile > 0)
      log_info(
          "The graph takes one tile, of up to {0} x {0} pixels; examples/python/detect_onnx.py tiles and "
          "merges",
          tile);
  } else if (format == "safetensors") {
    write_export(out, model);
  } else {
    log_info("It fits this torchvision model:\n\n{}\n", export_torchvision(std::move(model), out));
  }
  log_info("Wrote {}", out);
  return 0;
}

}  // namespace frcnn
