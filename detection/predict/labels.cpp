#include "detection/predict/labels.h"

#include "common/error.h"
#include "common/log.h"
#include "data/dataset/classes.h"
#include "data/files/digest.h"
#include "data/files/limits.h"
#include "data/files/listing.h"
#include "data/files/paths.h"
#include "data/files/portable_names.h"
#include "data/formats/support/layout.h"
#include "data/formats/writers/label_job.h"
#include "data/images/encode.h"
#include "detection/predict/names.h"

namespace frcnn {
namespace {

constexpr int kFrameQuality = 95;

bool have_same_bytes(const fs::path& a, const fs::path& b) {
  std::error_code missing;
  if (fs::equivalent(a, b, missing)) return true;
  return !missing && fs::is_regular_file(a) && fs::is_regular_file(b) &&
         fs::file_size(a) == fs::file_size(b) && read_file(a, kMaxImageBytes) == read_file(b, kMaxImageBytes);
}

// What the labels of one folder must have in common.
std::string job_identity(DataFormat format, const Model& model) {
  Digest digest;
  for (const ClassInfo& entry : model.classes) digest.add_text(entry.name);
  for (const auto& [name, tensor] : model.weights) {
    constexpr size_t kSampleBytes = 4096;
    const std::span<const char> bytes = tensor.values<char>();
    digest.add_text({bytes.data(), std::min(bytes.size(), kSampleBytes)});
  }
  return fmt::format("{} from {} of model {:016x}", format_name(format), model.min_score, digest.value());
}

void require_a_name_to_list(const std::string& path, std::string_view name) {
  if (name.find('\\') == name.npos && std::ranges::none_of(split(name, '/'), is_litter)) return;
  throw InputError("{}: a dataset cannot list a hidden file, or a name with a backslash; rename it", path);
}

// A keypoint counts as seen if it lies in the image, and else as not labelled.
SharedShape as_label(const SharedShape& found, ImageSize image) {
  if (!found || found->keypoints.empty()) return found;
  auto label = std::make_shared<Shape>(*found);
  for (Keypoint& point : label->keypoints) {
    const auto [x, y] = point.at;
    point = point.score > 0 && x >= 0 && x <= image.width && y >= 0 && y <= image.height
                ? Keypoint{point.at, 2}
                : Keypoint{};
  }
  return label;
}

}  // namespace

DataFormat label_format(const std::string& name) {
  for (const DataFormat format :
       {DataFormat::kCoco, DataFormat::kYolo, DataFormat::kVoc, DataFormat::kCvat}) {
    if (name == format_name(format)) return format;
  }
  throw InputError("--format is '{}', but must be coco, yolo, voc or cvat", name);
}

PredictLabels::PredictLabels(const fs::path& folder, DataFormat format, const std::vector<Source>& sources,
                             const std::vector<std::string>& wanted_stems, const Model& model)
    : sources_(sources),
      job_(std::make_unique<LabelJob>(
          LabelWriter(folder, format, class_names(model.classes), model.config.model.shapes()),
          job_identity(format, model))),
      places_(sources.size()) {
  place_sources(wanted_stems);
}

PredictLabels::~PredictLabels() {
  try {
    if (!is_closed_) close(false);
  } catch (const std::exception& error) {
    log_warning("{}", error.what());
  }
}

// Equal stems are numbered. Copies that an earlier call made may be among the sources, and change no number.
void PredictLabels::place_sources(const std::vector<std::string>& wanted_stems) {
  const LabelWriter& writer = job_->writer();
  const std::string images = normal_path(writer.image_file(""));
  std::map<std::string, const Source*> owners;
  for (size_t index = 0; index < sources_.size(); ++index) {
    const Source& source = sources_[index];
    const std::string path = normal_path(source.path);
    if (!is_under(path, images) || !source.fault.empty()) continue;
    const std::string name(relative_to(path, images));
    require_a_name_to_list(source.path, name);
    places_[index] = {fs::path(name).replace_extension(), true};
    const std::string* origin = job_->origin_of(name);
    if (source.is_video || (origin != nullptr && !origin->empty())) continue;
    const Source& owner = *owners.emplace(places_[index].stem, &source).first->second;
    if (normal_path(owner.path) == path || writer.label_file(name).empty()) continue;
    throw InputError("{} and {} would share one label file; rename one, or give --labels another folder",
                     owner.path, source.path);
  }
  DistinctNames stems;
  for (const auto& [stem, owner] : owners) stems.take(stem);
  for (size_t index = 0; index < sources_.size(); ++index) {
    if (!places_[index].is_in_place) places_[index].stem = stems.take(writer.new_name(wanted_stems[index]));
  }
}

std::string PredictLabels::name_of_picture(size_t source, std::optional<size_t> frame) const {
  const auto& [stem, is_in_place, origin] = places_[source];
  if (frame) return frame_stem(stem, *frame) + ".jpg";
  const std::string extension = fs::path(sources_[source].path).extension();
  return stem + (is_in_place ? extension : portable_path("_" + extension).substr(1));
}

// Empty for an image that is labelled where it lies.
std::string PredictLabels::origin_of(size_t source, std::optional<size_t> frame) const {
  if (places_[source].is_in_place && !frame) return {};
  std::string& origin = places_[source].origin;
  if (!origin.empty()) return origin;
  const std::string& path = sources_[source].path;
  try {
    return origin = fmt::format("{}, {}", escaped_path(name_of(path)), digest_of_source(path));
  } catch (const InputError&) {
    return escaped_path(name_of(path));  // It gets a row with the error.
  }
}

// Unless this job has begun them. As outputs, they must not exist.
void PredictLabels::add_files(Outputs& outputs, size_t source, std::optional<size_t> frame) const {
  const std::string name = name_of_picture(source, frame);
  if (const std::string* known = job_->origin_of(name)) {
    if (const std::string origin = origin_of(source, frame); origin.empty() || *known == origin) return;
  }
  outputs.add("--labels", job_->writer().label_file(name), OutputKind::kLabels);
  for (const auto& file : job_->writer().mask_files(name))
    outputs.add("--labels", file.path, OutputKind::kLabels);
  const fs::path copy = job_->writer().image_file(name);
  if (frame || !have_same_bytes(copy, sources_[source].path))
    outputs.add("--labels", copy, OutputKind::kLabels);
}

void PredictLabels::add_outputs(Outputs& outputs) const {
  std::set<std::string> seen;
  for (size_t index = 0; index < sources_.size(); ++index) {
    const std::string path = normal_path(sources_[index].path);
    if (!sources_[index].fault.empty() || (places_[index].is_in_place && !seen.insert(path).second)) continue;
    add_files(outputs, index, sources_[index].is_video ? std::optional<size_t>(0) : std::nullopt);
  }
  for (const fs::path& file : job_->new_shared_files()) outputs.add("--labels", file, OutputKind::kLabels);
}

void PredictLabels::add(const Picture& picture, const std::vector<Detection>& detections) {
  ImageRecord record;
  record.path = name_of_picture(picture.source, picture.number);
  record.size = picture.frame.full;
  for (const auto& [box, score, label, shape] : detections) {
    record.objects.push_back({.x = box.x1,
                              .y = box.y1,
                              .width = box.width(),
                              .height = box.height(),
                              .label = label,
                              .shape = as_label(shape, record.size)});
  }
  // A video's length, and so the names of its frames, were not known before.
  if (is_file(job_->writer().image_file(record.path)) || is_file(job_->writer().label_file(record.path))) {
    Outputs outputs;
    add_files(outputs, picture.source, picture.number);
    outputs.check();
  }
  job_->add(std::move(record), origin_of(picture.source, picture.number), [&] {
    return picture.number ? encode_jpeg(picture.frame.rgb, kFrameQuality)
                          : read_file(sources_[picture.source].path, kMaxImageBytes);
  });
}

void PredictLabels::close(bool is_complete) {
  is_closed_ = true;
  job_->close(is_complete);
  if (job_->images() == 0) return;
  log_info("wrote {} images with {} boxes into {}{}", job_->images(), job_->boxes(),
           job_->writer().folder().string(), is_complete ? "" : "; the same command adds the rest");
}

}  // namespace frcnn
