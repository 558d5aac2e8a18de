#include "ops/selection.h"

#include "tests/ops/op_test.h"
#include "tests/ops/slow_boxes.h"

namespace frcnn {
namespace {

using slow::Candidate;

constexpr double kBoxTolerance = 1e-4;

Values padded(const std::vector<Candidate>& kept, size_t size,
              const std::function<Values(const Candidate&)>& field) {
  Values values;
  for (const Candidate& candidate : kept) std::ranges::copy(field(candidate), std::back_inserter(values));
  values.resize(size);
  return values;
}

Values box_field(const Candidate& candidate) { return {candidate.box.begin(), candidate.box.end()}; }

// Every box of a diverged step that is reported at all must be usable.
void expect_usable(const at::Tensor& boxes, const at::Tensor& counts, double extent) {
  EXPECT_TRUE(boxes.ge(0).logical_and(boxes.le(extent)).all().item<bool>());
  EXPECT_TRUE(near(boxes.select(2, 2).gt(boxes.select(2, 0)).sum(1), values_of(counts), 0));
  EXPECT_GT(counts.sum().item<int>(), 0);
}

using Nms = OpTest;
FRCNN_ON_EVERY_BACKEND(Nms);

Op nms_at(double threshold) {
  return [=](const Tensors& in) {
    const KeptBoxes kept = batched_nms(in[0], in[1], in[2], threshold);
    return Tensors{kept.indices, kept.counts};
  };
}

TEST_P(Nms, MatchesTheReferenceWithTiesAndPadding) {
  const Values counts{700, 0, 1, 32, 129};
  const at::Tensor boxes = random_boxes(5, 700, 30, 40);
  const at::Tensor scores = uniform({5, 700}, -9, 9).round();
  const Tensors got = run({boxes, scores, ints(counts)}, nms_at(0.4));
  for (int group = 0; group < 5; ++group) {
    const Values own_boxes = values_of(boxes[group]);
    const Values own_scores = values_of(scores[group]);
    std::vector<Candidate> candidates(static_cast<size_t>(counts[group]));
    for (int i = 0; i < counts[group]; ++i)
      candidates[i] = {slow::corners(own_boxes, i), own_scores[i], 0, i};
    Values wanted;
    for (const Candidate& kept : slow::survivors(candidates, 0, 0.4, 700)) wanted.push_back(kept.index);
    EXPECT_TRUE(near(got[0][group].narrow(0, 0, got[1][group].item<int>()), wanted, 0));
  }
}

TEST_P(Nms, ASuppressedBoxSuppressesNothing) {
  Values chain, scores, every_other;
  for (int i = 0; i < 100; ++i) {
    chain.insert(chain.end(),
                 {2.0 * i, 0, 2.0 * i + 10, 10});  // IoU 8/12 with the next, 6/14 with the one after
    scores.push_back(-i);
    if (i % 2 == 0) every_other.push_back(i);
  }
  const Tensors got =
      run({tensor_of(chain, {1, -1, 4}), tensor_of(scores, {1, -1}), ints({100})}, nms_at(0.5));
  EXPECT_TRUE(near(got[0][0].narrow(0, 0, got[1].item<int>()), every_other, 0));
}

AnchorGrid make_grid(int height, int width) {
  AnchorGrid grid{.level_count = 3};
  for (int level = 0; level < 3; ++level) {
    const auto half = static_cast<float>(16 << 2 * level);
    grid.levels[level] = {
        height >> 2 * level,
        width >> 2 * level,
        4 << 2 * level,
        5 << 2 * level,
        3,
        {{-half, -half, half, half}, {-half, -half / 2, half, half / 2}, {-3, -half, 3, half}}};
  }
  return grid;
}

// The heads, then the image sizes. The second image leaves much of the canvas empty.
Tensors make_heads(const AnchorGrid& grid, at::ScalarType type) {
  Tensors inputs;
  for (int level = 0; level < grid.level_count; ++level) {
    inputs.push_back(noise({2, 16, grid.levels[level].height, grid.levels[level].width}, type, 0.4));
  }
  const AnchorLevel& finest = grid.levels[0];
  inputs.push_back(
      ints({4.0 * finest.height, 5.0 * finest.width, 3.0 * finest.height, 2.0 * finest.width}, {2, 2}));
  return inputs;
}

std::vector<Candidate> slow_proposals(const Tensors& inputs, const AnchorGrid& grid,
                                      const ProposalOptions& options, int image) {
  const Values size = values_of(inputs.back()[image]);
  std::vector<Candidate> all;
  for (int level = 0; level < grid.level_count; ++level) {
    const AnchorLevel& anchors = grid.levels[level];
    const Values head = values_of(inputs[level][image].permute({1, 2, 0}));
    std::vector<Candidate> own;
    for (int cell = 0; cell < anchors.height * anchors.width; ++cell) {
      const int x = cell % anchors.width * anchors.stride_x;
      const int y = cell / anchors.width * anchors.stride_y;
      for (int shape = 0; shape < 3; ++shape) {
        const auto [x1, y1, x2, y2] = anchors.shapes[shape];
        const double* deltas = &head[cell * 16 + 3 + 4 * shape];
        const slow::Corners box = slow::moved({x1 + x, y1 + y, x2 + x, y2 + y},
                                              {deltas[0], deltas[1], deltas[2], deltas[3]}, {1, 1});
        own.push_back({slow::clipped(box, size[0], size[1]), head[cell * 16 + shape], level, 0});
      }
    }
    slow::keep_best(own, options.top_per_level);
    all.insert(all.end(), own.begin(), own.end());
  }
  return slow::survivors(all, 1e-3, options.nms_iou, options.count);
}

class Propose : public OpTest {
 protected:
  Tensors proposals(const Tensors& inputs, const AnchorGrid& grid, const ProposalOptions& options) const {
    return run(inputs, [&](const Tensors& in) {
      const Proposals result = propose({in.begin(), in.end() - 1}, grid, in.back(), options);
      return Tensors{result.boxes, result.counts};
    });
  }

  void expect_reference(const Tensors& inputs, const AnchorGrid& grid, const ProposalOptions& options) const {
    const Tensors got = proposals(inputs, grid, options);
    for (int image = 0; image < 2; ++image) {
      const std::vector<Candidate> wanted = slow_proposals(inputs, grid, options, image);
      EXPECT_EQ(got[1][image].item<int>(), std::ssize(wanted));
      EXPECT_TRUE(near(got[0][image], padded(wanted, 4L * options.count, box_field), kBoxTolerance));
    }
  }
};
FRCNN_ON_EVERY_BACKEND(Propose);

TEST_P(Propose, MatchesTheReferenceInEveryType) {
  const AnchorGrid grid = make_grid(16, 20);
  for (const at::ScalarType type : floating_types())
    expect_reference(make_heads(grid, type), grid, {200, 150, 0.7F});
}

TEST_P(Propose, MatchesTheReferenceAtTheLimitsOfItsOptions) {
  const AnchorGrid grid = make_grid(72, 80);
  const Tensors inputs = make_heads(grid, at::kBFloat16);
  for (const ProposalOptions& options : {ProposalOptions{kMaxCandidates, kMaxCandidates, 0.05F},
                                         {1100, 1200, 0.7F},
                                         {300, 7, 0.5F},
                                         {1, 5, 0.7F}}) {
    expect_reference(inputs, grid, options);
  }
}

TEST_P(Propose, GivesTiesToTheLowerLevelAndAnchor) {
  const AnchorGrid grid = make_grid(72, 80);
  const Tensors inputs = make_heads(grid, at::kFloat);
  for (int level = 0; level < 3; ++level) inputs[level].narrow(1, 0, 3).mul_(0);  // zeros of both signs
  expect_reference(inputs, grid, {100, 250, 0.7F});
}

TEST_P(Propose, DropsWhatADivergedHeadGives) {
  const AnchorGrid grid = make_grid(16, 20);
  Tensors inputs = make_heads(grid, at::kFloat);
  for (int level = 0; level < 3; ++level) {
    inputs[level] = diverged(inputs[level]);
    inputs[level][1].fill_(NAN);
  }
  const Tensors got = proposals(inputs, grid, {200, 150, 0.7F});
  expect_usable(got[0], got[1], 100);
  EXPECT_EQ(got[1][1].item<int>(), 0);
}

// Logits, deltas, proposals, their counts and the image sizes.
Tensors make_box_head(int rois, int classes, at::ScalarType type) {
  const double count = rois;
  return {noise({3L * rois, classes + 1}, type, 2), noise({3L * rois, 4L * (classes + 1)}, type, 2),
          random_boxes(3, rois, 60, 90), ints({count, 0, std::floor(count / 3)}),
          ints({99, 90, 50, 50, 40, 70}, {3, 2})};
}

std::vector<Candidate> slow_detections(const Tensors& inputs, const DetectionOptions& options, int image) {
  const int64_t rois = inputs[2].size(1);
  const int64_t columns = inputs[0].size(1);
  const Values scores = values_of(inputs[0].to(at::kDouble).softmax(1));
  const Values deltas = values_of(inputs[1]);
  const Values proposals = values_of(inputs[2]);
  const Values size = values_of(inputs[4][image]);
  std::vector<Candidate> all;
  for (int64_t row = image * rois, end = row + inputs[3][image].item<int>(); row < end; ++row) {
    for (int column = 1; column < columns; ++column) {
      const int64_t at = row * columns + column;
      const slow::Corners box =
          slow::moved(slow::corners(proposals, row), slow::corners(deltas, at), {10, 5});
      if (scores[at] > options.min_score)
        all.push_back({slow::clipped(box, size[0], size[1]), scores[at], column - 1, 0});
    }
  }
  std::vector<Candidate> kept = slow::survivors(all, 1e-2, options.nms_iou, options.max_detections);
  for (Candidate& each : kept) {
    if (options.voting_iou < 1) each.box = slow::voted(each, all, options.min_score, options.voting_iou);
  }
  return kept;
}

class Detect : public OpTest {
 protected:
  Tensors detections(const Tensors& inputs, const DetectionOptions& options) const {
    return run(inputs, [&](const Tensors& in) {
      const DetectionBatch result =
          select_detections(joined_head(in[0], in[1]), {in[2], in[3]}, in[4], options);
      return Tensors{result.boxes, result.scores, result.labels, result.counts};
    });
  }

  void expect_reference(const Tensors& inputs, const DetectionOptions& options) const {
    const Tensors got = detections(inputs, options);
    const size_t size = options.max_detections;
    for (int image = 0; image < 3; ++image) {
      const std::vector<Candidate> wanted = slow_detections(inputs, options, image);
      const auto score = [](const Candidate& kept) { return Values{kept.score}; };
      const auto label = [](const Candidate& kept) { return Values{static_cast<double>(kept.group)}; };
      EXPECT_TRUE(near(got[0][image], padded(wanted, 4 * size, box_field), kBoxTolerance));
      EXPECT_TRUE(near(got[1][image], padded(wanted, size, score), 1e-6));
      EXPECT_TRUE(near(got[2][image], padded(wanted, size, label), 0));
      EXPECT_EQ(got[3][image].item<int>(), std::ssize(wanted));
    }
  }
};
FRCNN_ON_EVERY_BACKEND(Detect);

TEST_P(Detect, MatchesTheReferenceInEveryType) {
  for (const at::ScalarType type : floating_types())
    expect_reference(make_box_head(60, 4, type), {0.05F, 0.5F, 40});
}

TEST_P(Detect, MatchesTheReferenceAtTheLimitsOfItsOptions) {
  expect_reference(make_box_head(kMaxCandidates, 3, at::kFloat), {0, 0.3F, 20});
  expect_reference(make_box_head(50, 1, at::kFloat), {0.5F, 0.1F, kMaxCandidates});
  expect_reference(make_box_head(9, 30, at::kFloat), {0.05F, 0.5F, 1});
  expect_reference(make_box_head(9, 2, at::kFloat), {1, 0.5F, 10});
  expect_reference(make_box_head(0, 2, at::kFloat), {});
}

TEST_P(Detect, VotesAsTheReferenceDoes) {
  const Tensors inputs = make_box_head(200, 3, at::kFloat);
  expect_reference(inputs, {0.05F, 0.5F, 40, 0.4F});
  const at::Tensor moved =
      detections(inputs, {0.05F, 0.5F, 40, 0.4F})[0].sub(detections(inputs, {0.05F, 0.5F, 40})[0]);
  EXPECT_GT(moved.abs().max().item<double>(), 1);
}

TEST_P(Detect, GivesTiesToTheLowerRoiAndClass) {
  const Tensors inputs = make_box_head(30, 3, at::kFloat);
  inputs[0].zero_();
  expect_reference(inputs, {0.05F, 0.5F, 20});
}

TEST_P(Detect, DropsWhatADivergedHeadGives) {
  Tensors inputs = make_box_head(60, 3, at::kFloat);
  for (int i = 0; i < 3; ++i) inputs[i] = diverged(inputs[i]);
  const Tensors got = detections(inputs, {.voting_iou = 0.5F});
  expect_usable(got[0], got[3], 99);
  EXPECT_TRUE(got[1].ge(0).logical_and(got[1].le(1)).all().item<bool>());
}

using ApplyDeltas = OpTest;
FRCNN_ON_EVERY_BACKEND(ApplyDeltas);

TEST_P(ApplyDeltas, DecodesAndClipsEachProposal) {
  constexpr int kRois = 70;
  const Values sizes{60, 90, 80, 50};
  for (const at::ScalarType type : floating_types()) {
    const Tensors inputs{noise({2 * kRois, 3}, type), noise({2 * kRois, 4}, type, 20),
                         random_boxes(2, kRois, 60, 40), ints(sizes, {2, 2})};
    const Tensors got = run(inputs, [](const Tensors& in) {
      HeadOutput head = joined_head(in[0], in[1]);
      head.coder = {20, 10};
      return Tensors{apply_deltas(head, {in[2], {}}, in[3]).boxes};
    });
    const Values deltas = values_of(inputs[1]), boxes = values_of(inputs[2]);
    Values wanted;
    for (int row = 0; row < 2 * kRois; ++row) {
      const slow::Corners box = slow::moved(slow::corners(boxes, row), slow::corners(deltas, row), {20, 10});
      std::ranges::copy(slow::clipped(box, sizes[row / kRois * 2], sizes[row / kRois * 2 + 1]),
                        std::back_inserter(wanted));
    }
    EXPECT_TRUE(near(got[0], wanted, kBoxTolerance));
  }
}

TEST(Wrappers, NameWhatIsWrong) {
  const AnchorGrid grid = make_grid(16, 20);
  const Tensors in = make_heads(grid, at::kFloat);
  EXPECT_TRUE(throws([&] { propose({in[0], in[1]}, grid, in[3], {}); }, "the number of heads is 2"));
  EXPECT_TRUE(
      throws([&] { propose({in[0], in[0], in[2]}, grid, in[3], {}); }, "has the shape [2, 16, 16, 20]"));
  EXPECT_TRUE(throws([&] { propose({in[0], in[1], in[2]}, grid, in[3], {5000}); }, "top_per_level is 5000"));
  EXPECT_TRUE(throws([&] { propose({in[0], in[1], in[2]}, grid, in[3].to(at::kLong), {}); }, "is of Long"));
  EXPECT_TRUE(
      throws([&] { propose({in[0].narrow(1, 0, 14), in[1], in[2]}, grid, in[3], {}); }, "channels is 14"));
}

}  // namespace
}  // namespace frcnn
