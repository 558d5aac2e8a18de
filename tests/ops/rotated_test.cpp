#include <ATen/ops/cat.h>
#include <ATen/ops/zeros.h>

#include <cmath>

#include "ops/rotated_box.h"
#include "ops/selection.h"
#include "tests/ops/op_test.h"

namespace frcnn {
namespace {

class Rotated : public OpTest {
 protected:
  // One class, whose boxes are the proposals. The logits fall from row to row.
  Tensors detect(const at::Tensor& rectangles, const at::Tensor& moments,
                 const DetectionOptions& options) const {
    const int count = static_cast<int>(rectangles.size(1));
    Values logits, boxes;
    for (int row = 0; row < count; ++row) {
      logits.insert(logits.end(), {0, 3 - 0.01 * row});
      const auto [x1, y1, x2, y2] = static_cast<const RotatedBox*>(rectangles.const_data_ptr())[row].bounds();
      boxes.insert(boxes.end(), {x1, y1, x2, y2});
    }
    const at::Tensor head = at::cat({tensor_of(logits, {count, 2}), at::zeros({count, 4})}, 1);
    const Tensors inputs{
        head,   tensor_of(boxes, {1, count, 4}), ints({1.0 * count}), ints({900, 900}, {1, 2}), rectangles,
        moments};
    return run(inputs, [&](const Tensors& in) {
      const RotatedCandidates rotated =
          moments.numel() > 0
              ? RotatedCandidates{in[5], rotated_ious(in[4], in[4]), in[5].new_ones({1, count})}
              : RotatedCandidates();
      const DetectionBatch found = select_detections({in[0], 2, 1}, {in[1], in[2]}, in[3], options, rotated);
      return Tensors{found.counts, moments.numel() > 0 ? found.moments : found.scores};
    });
  }
};
FRCNN_ON_EVERY_BACKEND(Rotated);

TEST_P(Rotated, IousThatOneCanCheckByHand) {
  const double half = std::sqrt(0.5);
  const Values others{0, 0, 1,    0,    0,     1,     // itself
                      0, 0, 0,    1,    1,     0,     // with its sides exchanged
                      1, 0, 1,    0,    0,     1,     // half over it
                      2, 0, 1,    0,    0,     1,     // touching
                      0, 0, half, half, -half, half,  // turned by 45 degrees, which leaves an octagon
                      0, 0, 0.5,  0.5,  -0.5,  0.5,   // a diamond inside it
                      0, 0, 0,    0,    0,     0};
  const Tensors got =
      run({tensor_of({0, 0, 1, 0, 0, 1}, {1, 1, 6}), tensor_of(others, {1, 7, 6})}, [](const Tensors& in) {
        return Tensors{rotated_ious(in[0], in[1]), rotated_ious(in[1], in[0]),
                       rotated_ious(in[0].narrow(1, 0, 0), in[1])};
      });
  for (const at::Tensor& ious : {got[0], got[1]})
    EXPECT_TRUE(near(ious, {1, 1, 1.0 / 3, 0, half, 0.5, 0}, 1e-6));
  EXPECT_EQ(got[2].numel(), 0);
}

// Each object comes twice, the second time a little moved. Its first moment is its number.
TEST_P(Rotated, NmsKeepsEachOfARowOfTouchingSlantedBoxesOnce) {
  constexpr int kObjects = 20;
  for (const double angle : {0.3, 0.785, 2.0}) {
    const double cos = std::cos(angle), sin = std::sin(angle);
    Values rectangles, moments;
    for (int row = 0; row < 2 * kObjects; ++row) {
      const double across = 10 * (row % kObjects) + (row >= kObjects ? 1 : 0);
      rectangles.insert(rectangles.end(),
                        {400 - across * sin, 400 + across * cos, 60 * cos, 60 * sin, -5 * sin, 5 * cos});
      moments.insert(moments.end(), {1.0 * row, 0, 0, 0, 0, 0, 0});
    }
    const at::Tensor boxes = tensor_of(rectangles, {1, 2 * kObjects, 6});
    const Tensors got =
        detect(boxes, tensor_of(moments, {1, 2 * kObjects, kMomentCount}), {.max_detections = 30});
    moments.resize(kObjects * kMomentCount);
    moments.resize(30 * kMomentCount);
    EXPECT_EQ(values_of(got[0]), Values{kObjects});
    EXPECT_EQ(values_of(got[1]), moments);
    EXPECT_LT(values_of(detect(boxes, at::zeros({0}), {})[0]).front(), 0.7 * kObjects);
  }
}

TEST_P(Rotated, QualitiesMultiplyTheScores) {
  const Tensors inputs{at::zeros({2, 6}),
                       tensor_of({0, 0, 9, 9, 20, 20, 29, 29}, {1, 2, 4}),
                       ints({2}),
                       ints({50, 50}, {1, 2}),
                       at::zeros({1, 2, kMomentCount}),
                       at::zeros({1, 2, 2}),
                       tensor_of({0, 0.8}, {1, 2})};
  const Tensors got = run(inputs, [](const Tensors& in) {
    return Tensors{
        select_detections({in[0], 2, 1}, {in[1], in[2]}, in[3], {.max_detections = 2}, {in[4], in[5], in[6]})
            .scores};
  });
  EXPECT_TRUE(near(got[0], {0.4, 0}, 1e-6));
}

TEST_P(Rotated, OnlyBoxesThatOverlapAsRotatedOnesVote) {
  const at::Tensor rectangles =
      tensor_of({50, 50, 20, 20, -2, 2, 50, 50, 20, 20, -2, 2, 50, 50, 20, -20, 2, 2}, {1, 3, 6});
  const at::Tensor moments = tensor_of({0, 1, 100}, {1, 3, 1}).expand({-1, -1, kMomentCount}).contiguous();
  const Tensors got = detect(rectangles, moments, {.min_score = 0, .max_detections = 2, .voting_iou = 0.6F});
  const double first = 1 / (1 + std::exp(-3)), second = 1 / (1 + std::exp(-2.99));
  Values wanted(kMomentCount, second / (first + second));
  wanted.resize(2 * kMomentCount, 100);
  EXPECT_TRUE(near(got[1], wanted, 1e-6));
}

}  // namespace
}  // namespace frcnn
