#include "data/loader/example.h"

#include <opencv2/core.hpp>

#include <algorithm>

#include "common/trace.h"
#include "data/dataset/corners.h"
#include "data/dataset/coverage.h"
#include "data/images/geometry.h"
#include "data/images/tiles.h"
#include "data/loader/anchor_targets.h"
#include "data/loader/copy_paste.h"
#include "data/loader/mask_bitmaps.h"
#include "data/loader/point_targets.h"
#include "data/loader/recolor.h"
#include "data/loader/tile.h"

namespace frcnn {
namespace {

constexpr float kMinBoxSide = 0.01F;  // in canvas pixels

ImageSize size_of(const LabelledImage& image) { return {image.rgb.rows, image.rgb.cols}; }

Tile draw_from(const LabelledImage& image, TileRequest request, const ExampleOptions& options,
               RandomStream& random) {
  const cv::Rect part = random_tile(size_of(image), image.objects, options.input, random);
  request.original = {part.height, part.width};
  request.origin = part.tl();
  return draw_tile(request, options.input, options.augment, random);
}

// Four tiles that meet at a random point, in the order top left, top right, bottom left, bottom right.
std::vector<Tile> draw_mosaic(const ExampleSource& source, const ExampleOptions& options, ImageSize canvas,
                              RandomStream& random) {
  const auto y = static_cast<int>(canvas.height * random.uniform(0.3, 0.7));
  const auto x = static_cast<int>(canvas.width * random.uniform(0.3, 0.7));
  std::vector<Tile> tiles;
  for (const LabelledImage& image : source.images) {
    const bool is_top = tiles.size() < 2;
    const bool is_left = tiles.size() % 2 == 0;
    const ImageSize window{is_top ? y : canvas.height - y, is_left ? x : canvas.width - x};
    Tile tile = draw_from(image, {{}, canvas, source.scale, window}, options, random);
    tile.target += cv::Point(is_left ? x - tile.target.width : x, is_top ? y - tile.target.height : y);
    tiles.push_back(tile);
  }
  return tiles;
}

std::vector<TruthRow> place_objects(const LabelledImage& shown, const Tile& tile,
                                    const ExampleOptions& options) {
  std::vector<TruthRow> rows;
  for (const Object& object : shown.objects) {
    const auto [box, visible_share] = tile.place(object, size_of(shown));
    if (!(box.width() >= kMinBoxSide && box.height() >= kMinBoxSide)) continue;
    SharedShape shape = object.shape;
    // An upright box is a rotated one too, and turns with the image.
    if (options.shapes.rotated && !has_corners(shape)) shape = with_corners(shape, rotated_box_of(object));
    rows.push_back(
        {.box = box,
         .label = object.ignored() || visible_share < options.augment.min_visible ? -1 : object.label + 1,
         .weight = options.class_weights.at(object.label),
         .shape = tile.place_shape(shape, options.shapes.skeleton.flip),
         .view = tile.view()});
  }
  return rows;
}

// The donor is augmented like any image, and lands at a random place within `pixels`.
void paste_from_donor(const ExampleSource& source, const LabelledImage& donor, const ExampleOptions& options,
                      const cv::Mat& pixels, std::vector<TruthRow>& truth, RandomStream& random) {
  const ImageSize size{pixels.rows, pixels.cols};
  Tile tile = draw_from(donor, {{}, canvas_size(size), source.scale, size}, options, random);
  tile.target.x = static_cast<int>(random.below(size.width - tile.target.width + 1));
  tile.target.y = static_cast<int>(random.below(size.height - tile.target.height + 1));
  cv::Mat painted = cv::Mat::zeros(pixels.size(), CV_8UC3);
  tile.paint(donor.rgb, painted, {});
  recolor(painted(tile.target), draw_color_change(options.augment.color, random));
  paste_objects({painted, place_objects(donor, tile, options)}, pixels, truth, options.augment.min_visible,
                random);
}

// Everything that the batch holds for each object is written here.
void write_truth(const std::vector<TruthRow>& rows, const HostBatch& batch, int image) {
  const BatchLayout& layout = batch.layout;
  const TruthRow padding;
  for (int row = 0; row < layout.shape.max_boxes; ++row) {
    const TruthRow& truth = row < std::ssize(rows) ? rows[row] : padding;
    layout.truth_boxes.row(batch.buffer, image)[row] = truth.box;
    layout.truth_labels.row(batch.buffer, image)[row] = truth.label;
    layout.truth_weights.row(batch.buffer, image)[row] = truth.weight;
  }
  layout.truth_counts.row(batch.buffer, image)[0] = static_cast<int>(rows.size());
  if (layout.shape.targets.masks) write_mask_bitmaps(rows, batch, image);
  if (layout.shape.targets.keypoints > 0) write_keypoints(rows, batch, image);
  if (layout.shape.targets.rotated) write_moments(rows, batch, image);
}

// In a mosaic, a class is known only if it is in all four images.
void write_known_classes(const ExampleSource& source, const HostBatch& batch, int image) {
  const std::span row = batch.layout.known_classes.row(batch.buffer, image);
  std::ranges::fill(row, 1);
  for (const LabelledImage& shown : source.images) {
    if (!shown.coverage) continue;
    const std::vector<bool> known = known_classes(*shown.coverage, shown.objects, row.size() - 1);
    for (size_t label = 0; label < known.size(); ++label) {
      if (!known[label]) row[label + 1] = 0;
    }
  }
}

void write_anchors(const std::vector<AnchorSample>& samples, const HostBatch& batch, int image) {
  const BatchLayout& layout = batch.layout;
  constexpr AnchorSample kPadding{.place = {.level = -1}};
  for (int row = 0; row < layout.shape.anchor_samples; ++row) {
    const bool is_real = row < std::ssize(samples);
    const AnchorSample& sample = is_real ? samples[row] : kPadding;
    layout.anchor_places.row(batch.buffer, image)[row] = sample.place;
    layout.anchor_labels.row(batch.buffer, image)[row] = sample.positive ? 1 : 0;
    layout.anchor_targets.row(batch.buffer, image)[row] = sample.target;
    layout.anchor_weights.row(batch.buffer, image)[row] = is_real ? 1 : 0;
  }
}

}  // namespace

std::vector<TruthRow> write_example(const ExampleSource& source, const ExampleOptions& options,
                                    const HostBatch& batch, int image) {
  const Stage stage("augment", Lane::kLoader);
  const BatchLayout& layout = batch.layout;
  const ImageSize canvas = layout.shape.canvas;
  RandomStream random(source.key);
  layout.keys.row(batch.buffer, image)[0] = random.bits();
  cv::Mat pixels(canvas.height, canvas.width, CV_8UC3, layout.pixels.row(batch.buffer, image).data());
  const std::vector<double>& mean = options.input.mean;  // which the network sees as it sees padding
  const cv::Scalar background = cv::Scalar(mean[0], mean[1], mean[2]) * 255.0;
  std::vector<Tile> tiles;
  if (source.images.size() == kMosaicImages) {
    tiles = draw_mosaic(source, options, canvas, random);
    pixels.setTo(background);
  } else {
    tiles = {draw_from(source.images.front(), {{}, canvas, source.scale, canvas}, options, random)};
  }
  cv::Point corner;
  std::vector<TruthRow> truth;
  for (size_t index = 0; index < tiles.size(); ++index) {
    const cv::Rect& target = tiles[index].target;
    tiles[index].paint(source.images[index].rgb, pixels, background);
    recolor(pixels(target), draw_color_change(options.augment.color, random));
    corner = {std::max(corner.x, target.br().x), std::max(corner.y, target.br().y)};
    std::ranges::move(place_objects(source.images[index], tiles[index], options), std::back_inserter(truth));
  }
  layout.image_sizes.row(batch.buffer, image)[0] = {corner.y, corner.x};
  if (source.donor)
    paste_from_donor(source, *source.donor, options, pixels(cv::Rect({}, corner)), truth, random);
  write_truth(truth, batch, image);
  write_known_classes(source, batch, image);
  return truth;
}

void write_anchor_targets(const ExampleOptions& options, const HostBatch& batch, int image) {
  const Stage stage("targets", Lane::kLoader);
  const BatchLayout& layout = batch.layout;
  std::vector<Box> boxes;
  std::vector<Box> ignored_regions;
  for (int row = 0; row < layout.truth_counts.row(batch.buffer, image)[0]; ++row) {
    const bool is_ignored = layout.truth_labels.row(batch.buffer, image)[row] < 0;
    (is_ignored ? ignored_regions : boxes).push_back(layout.truth_boxes.row(batch.buffer, image)[row]);
  }
  RandomStream random(~layout.keys.row(batch.buffer, image)[0]);  // The key itself draws the ROIs.
  const AnchorGrid grid = make_anchor_grid(layout.shape.canvas, options.anchors, options.levels);
  std::vector<AnchorLabel> labels = label_anchors(grid, boxes, ignored_regions, options.anchor_sampler);
  write_anchors(sample_anchors(grid, std::move(labels), boxes, options.anchor_sampler, random), batch, image);
}

void divide_anchor_weights(const HostBatch& batch, bool by_sampled, int ranks) {
  const BatchShape& shape = batch.layout.shape;
  const std::span weights(batch.layout.anchor_weights.row(batch.buffer, 0).data(),
                          static_cast<size_t>(shape.images) * shape.anchor_samples);
  const int64_t anchors = by_sampled ? std::ranges::count(weights, 1.0F) : std::ssize(weights);
  for (float& weight : weights) weight /= static_cast<float>(std::max<int64_t>(anchors, 1) * ranks);
}

}  // namespace frcnn
