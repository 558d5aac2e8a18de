#include "detection/io/outputs.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <optional>
#include <set>

#include "common/error.h"
#include "common/text.h"
#include "data/dataset/folder_names.h"
#include "data/files/listing.h"
#include "data/files/paths.h"
#include "data/formats/readers/yolo_description.h"
#include "data/formats/support/sniff.h"
#include "data/formats/syntax/text_file.h"
#include "data/formats/writers/write_coco.h"
#include "data/images/drawing_mark.h"
#include "data/images/image_header.h"
#include "detection/io/model_file.h"

namespace frcnn {
namespace {

constexpr uint64_t kHeadBytes = 512;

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
         (head.starts_with("PK\3\4") && contains(head, "archive/data.pkl\x80"));
}

bool is_results(const fs::path& file) {
  std::string text = peek_text(file);
  std::erase_if(text, [](char letter) { return letter == ' ' || letter == '\n'; });
  const std::string first = text.substr(0, text.find('}'));
  return text == "[]" ||
         (text.starts_with("[{") && contains(first, "\"image_id\"") && contains(first, "\"score\""));
}

bool is_table_with(const std::string& header, const fs::path& file) {
  if (!is_file(file)) return false;
  const std::string head = InputFile(file).head(header.size() + kHeadBytes);
  return head.starts_with(header + '\n') || head.starts_with(header + ",frame,time\n");
}

bool is_drawn_video(const fs::path& file, std::string_view head) {
  const InputFile input(file);
  return contains(head.substr(0, 8), "ftyp") &&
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
      (!split_named(stem_of(file.native())).empty() || contains(fs::absolute(file).native(), "/ImageSets/"));
  return is_named_so || is_image_name(take_line(text));
}

std::string describe_contents(const fs::path& file, const std::string& head) {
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
    case OutputKind::kTable:
    case OutputKind::kLabels:
      return false;
    case OutputKind::kDrawing:
      return has_drawing_mark(head) || is_drawn_video(file, head);
  }
  return false;
}

// What an output would replace in `file`, such as "annotations". Empty if there is no such file, if it is an
// earlier output of `kind`, or if the user has named it and it is nothing that frcnn could read.
std::string contents_other_than(OutputKind kind, const fs::path& file) {
  if (!is_file(file)) return {};
  const std::string head = InputFile(file).head(kHeadBytes);
  if (is_output(kind, file, head)) return {};
  for (const fs::path& name : {file, fs::canonical(file)}) {
    if (std::string held = describe_contents(name, head); !held.empty()) return held;
  }
  if (kind == OutputKind::kLabels) return "a file";
  if (kind == OutputKind::kTable && !head.empty()) return "something other than this table";
  return !is_written_into_a_folder(kind) || head.empty() ? "" : "what frcnn did not write";
}

// Where `path` leads, even through a link to a file that is yet to be written.
fs::path resolved_path(fs::path path) {
  constexpr int kMostLinks = 40;
  std::error_code error;
  path = fs::absolute(path);
  for (int links = 0; links < kMostLinks && fs::is_symlink(path, error); ++links) {
    path = path.parent_path() / fs::read_symlink(path);
  }
  const fs::path place = fs::weakly_canonical(path, error);
  return normal_path(error ? path : place);
}

std::optional<std::pair<uint64_t, uint64_t>> id_of(const fs::path& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return std::nullopt;
  return std::pair<uint64_t, uint64_t>(status.st_dev, status.st_ino);
}

bool holds_a_run(const fs::path& folder) {
  std::error_code error;
  return fs::exists(folder / "metrics.jsonl", error) || fs::exists(folder / kLastFile, error) ||
         (fs::exists(folder / kBestFile, error) && fs::exists(folder / "config.yaml", error));
}

bool is_named_like_a_runs_file(const fs::path& path, OutputKind kind) {
  const std::string name = path.filename();
  if (name == "report.html") return kind != OutputKind::kReport;
  return name == kLastFile || name == kBestFile || name == "config.yaml" || name == "metrics.jsonl" ||
         name == ".lock" || name.starts_with("events.out.tfevents.");
}

}  // namespace

void Outputs::refuse(const Output& output, const std::string& reason) {
  const bool is_folder = is_written_into_a_folder(output.kind);
  throw InputError("{}: {}; give {} another {}", output.path.string(), reason, output.flag,
                   is_folder ? "folder" : "file");
}

void Outputs::add(const std::string& flag, const fs::path& path, OutputKind kind) {
  if (path.empty()) return;
  const auto [entry, is_new] = by_place_.emplace(resolved_path(path), Output{flag, path, kind});
  const Output* rival = is_new ? nullptr : &entry->second;
  // A file's path cannot be a folder of another's. Such neighbours follow each other in the map.
  if (const auto after = std::next(entry);
      after != by_place_.end() && is_under(after->first.native(), entry->first.native())) {
    rival = &after->second;
  }
  if (entry != by_place_.begin() && is_under(entry->first.native(), std::prev(entry)->first.native())) {
    rival = &std::prev(entry)->second;
  }
  if (rival != nullptr) refuse({flag, path, kind}, fmt::format("{} writes there too", rival->flag));
  if (const auto id = id_of(path)) existing_.emplace(*id, entry->second);
}

void Outputs::add_table(const std::string& flag, const fs::path& path, const std::string& header) {
  add(flag, path, OutputKind::kTable);
  by_place_.at(resolved_path(path)).header = header;
}

void Outputs::add_run(const fs::path& folder) { run_ = resolved_path(folder); }

void Outputs::spare(const fs::path& input) const {
  const auto id = existing_.empty() ? std::nullopt : id_of(input);
  if (id && existing_.contains(*id))
    refuse(existing_.at(*id), "is an input, being read, and would be written over");
}

void Outputs::spare(const Dataset& dataset) const {
  if (existing_.empty()) return;
  for (const std::string& file : dataset.text_files) spare(file);
  for (const Split& split : dataset.splits) {
    for (const ImageRecord& image : split.images) spare(image.path);
  }
}

void Outputs::check() const {
  for (const auto& [place, output] : by_place_) {
    if (!run_.empty() && is_under(run_.native(), place.native())) refuse(output, "is the run's folder");
    // Writing replaces a link and not what it leads to, so both count.
    for (const fs::path& name :
         {place, resolved_path(fs::absolute(output.path).parent_path()) / output.path.filename()}) {
      if (is_named_like_a_runs_file(name, output.kind) &&
          (name.parent_path() == run_ || holds_a_run(name.parent_path()))) {
        refuse(output, "is a file of the run in that folder");
      }
    }
    if (output.kind == OutputKind::kTable && is_table_with(output.header, output.path)) continue;
    if (const std::string held = contents_other_than(output.kind, output.path); !held.empty()) {
      refuse(output, fmt::format("holds {}, which would be written over", held));
    }
  }
  // Last, since it makes the folders.
  std::set<fs::path> tried;
  for (const auto& [place, output] : by_place_) {
    std::error_code error;
    if (tried.insert(output.path.parent_path()).second || fs::exists(output.path, error))
      const AtomicFile trial(output.path);
  }
}

}  // namespace frcnn
