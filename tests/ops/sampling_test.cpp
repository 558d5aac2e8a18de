#include <ATen/ops/cat.h>

#include <map>

#include "ops/selection.h"
#include "tests/ops/op_test.h"
#include "tests/ops/slow_boxes.h"

namespace frcnn {
namespace {

enum Input { kProposals, kProposalCounts, kTruth, kLabels, kWeights, kTruthCounts, kKeys };

// Three images: one with many positives, one with few candidates, and one without objects.
Tensors make_scene(int proposals) {
  const at::Tensor truth = random_boxes(3, 6, 100, 150).add(tensor_of({0, 0, 20, 20}, {4}));
  const at::Tensor near_truth =
      truth.repeat({1, proposals / 12, 1}).add(noise({3, proposals / 2, 4}, at::kFloat, 3));
  return {at::cat({near_truth, random_boxes(3, proposals / 2, 100, 90)}, 1),
          ints({static_cast<double>(proposals), 9, static_cast<double>(proposals)}),
          truth,
          ints({3, -1, 1, 2, -1, 7, 1, -1, 2, 2, 2, 2, -1, 1, 1, 1, 1, 1}, {3, 6}),
          uniform({3, 6}, 0.5, 2),
          ints({6, 3, 1}),
          tensor_of({11, -5, 12}, {3}, at::kLong)};
}

Op sampler(const RoiSamplerOptions& options) {
  return [=](const Tensors& in) {
    const SampledRois rois =
        sample_rois({in[kProposals], in[kProposalCounts]},
                    {in[kTruth], in[kLabels], in[kWeights], in[kTruthCounts]}, in[kKeys], options);
    return Tensors{rois.boxes, rois.labels, rois.targets, rois.weights, rois.counts, rois.matches};
  };
}

struct Match {
  double label = 0;
  double weight = 1;
  slow::Corners box;  // what the ROI's targets must decode to
  double row = 0;
};

// Every box that may be drawn from an image.
std::map<slow::Corners, Match> slow_matches(const Tensors& in, int image) {
  const Values proposals = values_of(in[kProposals][image]);
  const Values truth = values_of(in[kTruth][image]);
  const Values labels = values_of(in[kLabels][image].narrow(0, 0, in[kTruthCounts][image].item<int>()));
  const Values weights = values_of(in[kWeights][image]);
  std::vector<slow::Corners> candidates(in[kProposalCounts][image].item<int>());
  for (int i = 0; i < std::ssize(candidates); ++i) candidates[i] = slow::corners(proposals, i);
  for (int i = 0; i < std::ssize(labels); ++i) {
    if (labels[i] > 0) candidates.push_back(slow::corners(truth, i));
  }
  std::map<slow::Corners, Match> matches;
  for (const slow::Corners& box : candidates) {
    Match match{.box = box};
    double best = 0.5;
    bool ignored = false;
    for (auto i = std::ssize(labels) - 1; i >= 0; --i) {
      const slow::Corners other = slow::corners(truth, i);
      if (labels[i] < 0 && slow::shared_area(box, other) > slow::area(box) / 2) ignored = true;
      if (labels[i] < 0 || slow::overlap(box, other) < best) continue;
      best = slow::overlap(box, other);
      match = {labels[i], weights[i], other, static_cast<double>(i)};
    }
    if (match.label > 0 || !ignored) matches[box] = match;
  }
  return matches;
}

void expect_valid_draw(const Tensors& got, int image, std::map<slow::Corners, Match> matches,
                       int max_positives) {
  const int64_t available =
      std::ranges::count_if(matches, [](const auto& entry) { return entry.second.label > 0; });
  const int64_t positives = std::min<int64_t>(available, max_positives);
  const int64_t count = std::min(got[0].size(1), positives + std::ssize(matches) - available);
  ASSERT_EQ(got[4][image].item<int>(), count);
  const Values boxes = values_of(got[0][image]);
  const Values labels = values_of(got[1][image]);
  const Values targets = values_of(got[2][image]);
  const Values weights = values_of(got[3][image]);
  const Values rows = values_of(got[5][image]);
  for (int i = 0; i < count; ++i) {
    const auto entry = matches.extract(slow::corners(boxes, i));
    ASSERT_FALSE(entry.empty()) << "ROI " << i << " is no candidate, or was drawn twice";
    EXPECT_EQ(labels[i] > 0, i < positives);
    EXPECT_EQ(labels[i], entry.mapped().label);
    EXPECT_EQ(weights[i], entry.mapped().weight);
    EXPECT_EQ(rows[i], entry.mapped().row);
    const slow::Corners decoded = slow::moved(entry.key(), slow::corners(targets, i), {10, 5});
    for (int side = 0; side < 4; ++side) EXPECT_NEAR(decoded[side], entry.mapped().box[side], 1e-4);
  }
  for (const int i : {0, 1, 2, 3, 5}) EXPECT_FALSE(got[i][image].slice(0, count).any().item<bool>());
}

using Sampling = OpTest;
FRCNN_ON_EVERY_BACKEND(Sampling);

TEST_P(Sampling, DrawsWhatTheReferenceAllows) {
  const Tensors scene = make_scene(1200);
  for (const auto& [samples, share] :
       {std::pair{512, 0.25F}, {kMaxCandidates, 0.5F}, {16, 0.0F}, {16, 1.0F}}) {
    const Tensors got = run(scene, sampler({samples, share}));
    for (int image = 0; image < 3; ++image) {
      expect_valid_draw(got, image, slow_matches(scene, image), static_cast<int>(samples * share));
    }
  }
}

TEST_P(Sampling, AnImagesDrawIsTheCpusWhateverItsBatchAndPadding) {
  const Tensors scene = make_scene(240);
  Tensors alone;
  for (const at::Tensor& input : scene) alone.push_back(input.narrow(0, 0, 1));
  for (const Input padded : {kProposals, kTruth, kLabels, kWeights}) {
    alone[padded] = at::cat({alone[padded], alone[padded]}, 1);
  }
  const Tensors got = run(scene, sampler({64}));
  const Tensors wanted = sampler({64})(alone);
  for (size_t i = 0; i < got.size(); ++i)
    EXPECT_TRUE(near(got[i][0], values_of(wanted[i]), i == 2 ? 1e-6 : 0));
}

TEST(SamplingKeys, DrawEveryNegativeEquallyOften) {
  constexpr int kKeyCount = 2000;
  Values keys(kKeyCount), boxes;
  for (int i = 0; i < kKeyCount; ++i) keys[i] = i;
  for (int i = 0; i < 10; ++i) boxes.insert(boxes.end(), {1.0 * i, 0, 20, 20});
  Tensors scene{tensor_of(boxes, {10, 4}), ints({10})[0], noise({1, 4}), ints({1}), noise({1}), ints({0})[0]};
  for (at::Tensor& input : scene) input = input.unsqueeze(0).repeat_interleave(kKeyCount, 0);
  scene.push_back(tensor_of(keys, {-1}, at::kLong));
  const at::Tensor drawn = sampler({3})(scene)[0].select(2, 0);
  // Five standard deviations of a binomial with p = 0.3.
  for (int i = 0; i < 10; ++i) EXPECT_NEAR(drawn.eq(i).sum().item<int>(), 600, 102);
}

TEST_P(Sampling, LeavesOutDivergedProposals) {
  Tensors scene = make_scene(240);
  scene[kProposals] = diverged(scene[kProposals]);
  scene[kProposalCounts] = ints({1e9, -4, 240});
  const Tensors got = run(scene, sampler({}));
  for (const at::Tensor& result : got) EXPECT_TRUE(result.isfinite().all().item<bool>());
  EXPECT_EQ(got[4][1].item<int>(), 2);
}

}  // namespace
}  // namespace frcnn
