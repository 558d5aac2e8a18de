#include "detection/io/file_contents.h"

#include <algorithm>
#include <array>

#include "common/error.h"
#include "data/check/write_coco.h"
#include "data/dataset/folder_names.h"
#include "data/files/file_index.h"
#include "data/formats/sniff.h"
#include "data/formats/text_file.h"
#include "data/formats/yolo_description.h"
#include "data/images/drawing_mark.h"
#include "data/images/image_header.h"
#include "detection/io/model_file.h"

namespace frcnn {
namespace {

constexpr uint64_t kHeadBytes = 512;

bool has(std::string_view text, std::string_view part) { return text.find(part) != std::string_view::npos; }

bool is_safetensors(std::string_view head) { return head.size() > 8 && head[7] == 0 && head[8] == '{'; }

// A file that cannot be read may be a checkpoint, and counts as one.
std::string safetensors_contents(const fs::path& file) {
  try {
    const TensorFile header = read_safetensors_header(file);
    if (!is_model_file(header)) return "weights";
    return has_training_state(header) ? "a run's checkpoint" : "a model";
  } catch (const InputError&) {
    return "weights";
  }
}

bool is_onnx(std::string_view head) { return head.size() > 2 && head[0] == '\x08' && head[2] == '\x12'; }

bool is_export(const fs::path& file, std::string_view head) {
  if (is_safetensors(head)) return safetensors_contents(file) == "a model";
  // PyTorch puts padding between a zip entry's name and its contents.
  return (is_onnx(head) && head.substr(3).starts_with("\5frcnn")) ||
         (head.starts_with("PK\3\4") && has(head, "archive/data.pkl\x80"));
}

bool is_results(const fs::path& file) {
  std::string text = peek_text(file);
  std::erase_if(text, [](char letter) { return letter == ' ' || letter == '\n'; });
  const std::string first = text.substr(0, text.find('}'));
  return text == "[]" || (text.starts_with("[{") && has(first, "\"image_id\"") && has(first, "\"score\""));
}

bool is_drawn_video(const fs::path& file, std::string_view head) {
  const InputFile input(file);
  return has(head.substr(0, 8), "ftyp") &&
         input.read(input.size() - head.size(), head.size()).ends_with(kDrawingComment);
}

bool is_image(const fs::path& file) {
  try {
    read_image_header(file);
    return true;
  } catch (const InputError&) {
    return is_image_name(file.native());
  }
}

// An empty one says that its image has no objects.
bool is_named_like_labels(const fs::path& file) {
  if (extension_of(file.native()) != "txt") return false;
  if (std::ranges::any_of(fs::absolute(file).parent_path(),
                          [](const fs::path& name) { return name == "labels"; }))
    return true;
  return std::ranges::any_of(list_files(fs::absolute(file).parent_path(), 0), [&](const std::string& other) {
    return is_image_name(other) && stem_of(other) == stem_of(file.native());
  });
}

bool is_a_list_of_images(const fs::path& file, std::string_view text) {
  const bool is_named_so =
      extension_of(file.native()) == "txt" &&
      (!split_named(stem_of(file.native())).empty() || has(fs::absolute(file).native(), "/ImageSets/"));
  return is_named_so || is_image_name(take_line(text));
}

std::string describe(const fs::path& file, const std::string& head) {
  const std::string extension = extension_of(file.native());
  if (is_safetensors(head)) return safetensors_contents(file);
  if (is_onnx(head) || head.starts_with("PK\3\4") || head.starts_with("\x80")) return "weights or an archive";
  if (sniff(file).format != DataFormat::kAuto || is_named_like_labels(file)) return "annotations";
  if (head.empty()) return {};
  if (is_names_file(file.native())) return "class names";
  if (extension == "yaml" || extension == "yml") return "a config";
  if (is_image(file)) return "an image";
  const std::string text = peek_text(file);
  if (is_a_list_of_images(file, text)) return "a list of images";
  const bool is_markup = text.starts_with('{') || text.starts_with('[') || text.starts_with('<');
  constexpr auto kOfDatasets =
      std::to_array<std::string_view>({"txt", "csv", "tsv", "pbtxt", "mat", "tfrecord", "tar", "gz", "tgz"});
  return is_markup || std::ranges::count(kOfDatasets, extension) > 0 ? "data of another kind" : "";
}

bool is_output(OutputKind kind, const fs::path& file, const std::string& head) {
  switch (kind) {
    case OutputKind::kResults:
      return is_results(file);
    case OutputKind::kReport:
      return head.starts_with("<!DOCTYPE html>");
    case OutputKind::kTrace:
      return head.starts_with(R"({"traceEvents")");
    case OutputKind::kExport:
      return is_export(file, head);
    case OutputKind::kCoco:
      return head.starts_with(kWrittenByCheck);
    case OutputKind::kLabels:
      return false;
    case OutputKind::kDrawing:
      return has_drawing_mark(head) || is_drawn_video(file, head);
  }
  return false;
}

}  // namespace

std::string contents_other_than(OutputKind kind, const fs::path& file) {
  if (!is_file(file)) return {};
  const InputFile input(file);
  const std::string head = input.read(0, std::min(input.size(), kHeadBytes));
  if (is_output(kind, file, head)) return {};
  for (const fs::path& name : {file, fs::canonical(file)}) {
    if (std::string held = describe(name, head); !held.empty()) return held;
  }
  if (kind == OutputKind::kLabels) return "a file";
  return !is_written_into_a_folder(kind) || head.empty() ? "" : "what frcnn did not write";
}

}  // namespace frcnn
