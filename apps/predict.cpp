#include <nlohmann/json.hpp>

#include <set>

#include "apps/commands.h"
#include "common/log.h"
#include "common/require.h"
#include "common/text.h"
#include "data/image_header.h"
#include "detection/device/device.h"
#include "detection/device/runtime.h"
#include "detection/doctor/first_use.h"
#include "detection/infer/detect_frames.h"
#include "detection/io/outputs.h"
#include "detection/report/draw.h"

namespace frcnn {
namespace {

std::vector<std::string> expand_folders(const std::vector<std::string>& inputs) {
  std::vector<std::string> images;
  for (const std::string& input : inputs) {
    if (!fs::exists(input)) throw InputError("{}: no such file or folder", input);
    const std::vector<std::string> found = fs::is_directory(input) ? list_images(input) : std::vector{input};
    if (found.empty()) throw InputError("{}: holds no images", input);
    images.insert(images.end(), found.begin(), found.end());
  }
  return images;
}

// One file for each image. Equal names are numbered.
std::vector<fs::path> drawing_paths(const std::vector<std::string>& images, const fs::path& folder) {
  Outputs outputs;
  std::set<fs::path> taken;
  std::vector<fs::path> paths;
  for (const fs::path image : images) {
    const std::string extension = lower_case(image.extension().string()) == ".png" ? ".png" : ".jpg";
    fs::path path = folder / (image.stem().string() + extension);
    for (int number = 2; !taken.insert(path).second; ++number) {
      path = folder / fmt::format("{}-{}{}", image.stem().string(), number, extension);
    }
    outputs.add("--draw", path, OutputKind::kDrawing, image);
    paths.push_back(path);
  }
  for (const std::string& image : images) outputs.spare(image);
  outputs.check();
  return paths;
}

nlohmann::ordered_json describe(const std::string& image, const std::vector<Detection>& detections,
                                const Model& model) {
  auto rows = nlohmann::ordered_json::array();
  for (const auto& [box, score, label] : detections) {
    rows.push_back(
        {{"box", {box.x1, box.y1, box.x2, box.y2}}, {"score", score}, {"label", model.classes[label].name}});
  }
  return {{"image", image}, {"detections", rows}};
}

void print_lines(const std::string& image, const std::vector<Detection>& detections, const Model& model) {
  fmt::print("{}: {} detection{}\n", printable(image), detections.size(), detections.size() == 1 ? "" : "s");
  for (const auto& [box, score, label] : detections) {
    fmt::print("  {:.3f}  {:7.1f} {:7.1f} {:7.1f} {:7.1f}  {}\n", score, box.x1, box.y1, box.x2, box.y2,
               printable(model.classes[label].name));
  }
}

}  // namespace

int predict_command(Arguments& arguments) {
  std::string model_file;
  std::vector<std::string> inputs;
  double min_score = 0;
  std::string draw_folder;
  std::string device = "auto";
  bool json = false;
  arguments.required("MODEL", model_file, "A checkpoint or a safetensors export");
  arguments.required("IMAGE", inputs, "Images, or folders of them");
  arguments.optional("--min-score", min_score,
                     "The lowest score shown; by default the model's own threshold");
  arguments.optional("--draw", draw_folder, "Write each image with its boxes into this folder");
  arguments.optional("--device", device, kDeviceHelp);
  arguments.flag("--json", json, "Print the detections as JSON");
  arguments.parse();
  require_between("--min-score", min_score, 0, 1);

  const Model model = read_model(model_file);
  if (!arguments.given("--min-score")) {
    min_score = model.min_score;
  } else if (const float floor = model.config.test.detections.min_score;
             static_cast<float>(min_score) < floor) {
    log_warning(
        "--min-score is {0:g}, but the model gives no detection up to its test.min_score of {1:g}. For "
        "those, predict "
        "with a copy: `frcnn export {2} test.min_score={0:g} --out low.safetensors`",
        min_score, floor, model_file);
  }
  const std::vector<std::string> images = expand_folders(inputs);
  const std::vector<fs::path> drawings =
      draw_folder.empty() ? std::vector<fs::path>() : drawing_paths(images, draw_folder);
  tune_process();
  check_before_first_use(device);

  auto results = nlohmann::ordered_json::array();
  explain_lack_of_memory(fmt::format("`frcnn export` a copy with which you {}", kInferenceRemedy), [&] {
    const Detector detector(model, device);
    const auto read = [&](size_t index) { return read_input_image(images[index], model.config.input); };
    detect_frames(
        detector, {images.size(), read},
        [&](size_t index, const InputImage& image, std::vector<Detection> detections) {
          const std::string& path = images[index];
          for (const Problem& part : unread_parts(read_image_header(path), path))
            log_warning("{}: {}", path, part.message);
          std::erase_if(detections, [&](const Detection& detection) { return detection.score < min_score; });
          if (json) {
            results.push_back(describe(path, detections, model));
          } else {
            print_lines(path, detections, model);
          }
          if (!drawings.empty()) {
            cv::Mat rgb =
                image.size() == image.full ? image.rgb : read_image(path, model.config.input.bit_depth);
            draw_detections(rgb, detections, model.classes);
            write_image(drawings[index], rgb);
          }
          return true;
        });
  });
  if (json) print_json(results);
  if (!drawings.empty()) log_info("drew {} images into {}", drawings.size(), draw_folder);
  return 0;
}

}  // namespace frcnn
