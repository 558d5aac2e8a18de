#include <opencv2/imgproc.hpp>

#include <cmath>
#include <fstream>

#include "data/images/images.h"
#include "detection/report/chart.h"
#include "detection/report/draw.h"
#include "detection/report/html.h"
#include "detection/report/html_report.h"
#include "detection/report/run_log.h"
#include "tests/eval/scene.h"
#include "tests/support/support.h"

namespace frcnn {
namespace {

std::string contents(const fs::path& file) { return read_file(file, 1 << 24); }

int occurrences(const std::string& text, const std::string& part) {
  int count = 0;
  for (size_t at = text.find(part); at != text.npos; at = text.find(part, at + 1)) ++count;
  return count;
}

std::string steps_in(const fs::path& folder) {
  std::string steps;
  for (const MetricsRow& row : read_metrics(folder / "metrics.jsonl")) {
    steps += row.kind + std::to_string(row.step) + " ";
  }
  return steps;
}

// The bytes of all event files.
std::string events_in(const fs::path& folder) {
  std::string events;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder)) {
    if (entry.path().filename().string().starts_with("events.out.tfevents."))
      events += contents(entry.path());
  }
  return events;
}

cv::Mat black(int height, int width) { return cv::Mat::zeros(height, width, CV_8UC3); }

TEST(Draw, OutlinesABoxAndLeavesItsInsideAlone) {
  cv::Mat image = black(200, 300);
  draw_detections(image, {{{50, 60, 150, 160}, 0.9F, 1}}, Scene().classes);
  EXPECT_GT(cv::norm(image.at<cv::Vec3b>(100, 50)), 0);
  EXPECT_GT(cv::norm(image.at<cv::Vec3b>(100, 149)), 0);
  EXPECT_EQ(cv::norm(image(cv::Rect(53, 63, 94, 94))), 0);
}

TEST(Draw, ADenseImageGetsALegendInPlaceOfCaptions) {
  for (const int count : {40, 150}) {
    std::vector<Detection> cells;
    cv::Mat image = black(256, 256), outlines = black(256, 256);
    for (int cell = 0; cell < count; ++cell) {
      const cv::Rect place(6 + cell % 15 * 16, 40 + cell / 15 * 16, 12, 12);
      const cv::Rect2f box = place;
      cells.push_back({{box.x, box.y, box.br().x, box.br().y}, 0.9F, cell % 2});
      cv::rectangle(outlines, place, cv::Scalar::all(255));
    }
    draw_detections(image, cells, Scene().classes);
    image.setTo(0, outlines);
    EXPECT_GT(cv::norm(image.rowRange(0, 20)), 0);
    EXPECT_EQ(cv::norm(image.rowRange(20, 256)), 0);
  }
}

TEST(Draw, ACaptionMakesWayForAHigherScore) {
  const Detection best{{50, 60, 150, 160}, 0.9F, 0};
  cv::Mat alone = black(200, 300), both = black(200, 300);
  draw_detections(alone, {best}, Scene().classes);
  draw_detections(both, {best, {{60, 60, 170, 170}, 0.8F, 1}}, Scene().classes);
  EXPECT_GT(cv::norm(alone.rowRange(0, 59)), 0);
  EXPECT_EQ(cv::norm(alone.rowRange(0, 59), both.rowRange(0, 59)), 0);
  EXPECT_GT(cv::norm(both(cv::Rect(63, 63, 30, 8))), 0);
}

TEST(Draw, TakesAnyImageBoxAndName) {
  const std::vector<ClassInfo> classes{{"\xE7\x8C\xAB\n\xFF", {"1"}}};
  for (cv::Mat image : {black(1, 1), black(4000, 20)}) {
    draw_detections(image, {detection_at(NAN, 0.5F), detection_at(-1e30F, 0.5F)}, classes);
    EXPECT_EQ(cv::norm(image), 0);
    draw_objects(image, {{-1e20, -1e20, 1e21, 1e21}}, classes);
    EXPECT_GT(cv::norm(image), 0);
  }
}

TEST(Draw, WritesRgbInTheFormatOfTheExtension) {
  const TempDir folder;
  const cv::Mat red(2, 3, CV_8UC3, cv::Scalar(255, 0, 0));
  write_image(folder.path() / "new" / "red.png", red);
  EXPECT_EQ(cv::norm(read_image((folder.path() / "new" / "red.png").string(), 0), red), 0);
  EXPECT_TRUE(refuses([&] { write_image(folder.path() / "red.doc", red); }, {"red.doc", ".png"}));
}

TEST(Progress, ShowsTheStepAndFitsEightyColumns) {
  StepRecord record{500, 2, {}, 0.01, 1, 312.4, 0.03, 0};
  record.losses = {
      {"rpn_class_loss", 0.125}, {"rpn_box_loss", 0.125}, {"roi_class_loss", 0.5}, {"roi_box_loss", 0.5}};
  EXPECT_EQ(progress_bar(record, {1000, 3725, 0.412}, 80),
            "[######......]  500/1000 epoch 2.0 AP 41.2 rpn loss 0.250  312 img/s eta  1h02m");
  EXPECT_TRUE(progress_bar(record, {1000, 3725}, 120)
                  .ends_with("epoch 2.0 AP    - rpn loss 0.250  312 img/s wait  3% eta  1h02m"));
  for (const double loss : {0.0, 123.0, 1e30, double{NAN}}) {
    record.losses.front().number = loss;
    const std::string bar = progress_bar(record, {2'700'000, 1e6}, 80);
    EXPECT_LT(bar.size(), 80);
    EXPECT_TRUE(bar.ends_with("11d13h")) << bar;
  }
}

TEST(RunLog, ShowsTheFirstAndLastStepsButNotEveryOne) {
  const TempDir folder;
  testing::internal::CaptureStderr();
  {
    RunLog log(folder.path(), 0, 1000);
    for (int step = 1; step <= 1000; ++step) log.progress({step});
  }
  const std::string shown = testing::internal::GetCapturedStderr();
  EXPECT_TRUE(shown.starts_with("step 1/1000 "));
  EXPECT_EQ(occurrences(shown, "step 1000/1000 "), 1);
  EXPECT_LT(occurrences(shown, "\n"), 100);
  EXPECT_EQ(occurrences(shown, "\r"), 0);
}

TEST(RunLog, ShowsTheLatestApAlsoAfterResuming) {
  const TempDir folder;
  const Evaluation half = Scene().add({object_at(0), object_at(0, 1)}, {detection_at(0, 0.5F)}).evaluated();
  testing::internal::CaptureStderr();
  RunLog(folder.path(), 0, 40).record_validation(20, half);
  RunLog(folder.path(), 20, 40).progress({21});
  EXPECT_EQ(occurrences(testing::internal::GetCapturedStderr(), "step 21/40  epoch 0.0  AP 50.0 "), 1);
}

TEST(RunLog, AResumedRunHoldsEachStepOnceInBothFiles) {
  const TempDir folder;
  {
    RunLog log(folder.path(), 0, 40);
    for (const int step : {10, 20, 30}) {
      log.record({step});
      log.record_validation(step, Scene().evaluated());
    }
    std::ofstream(log.metrics_file(), std::ios::app) << R"({"kind":"train","step":4)";
  }
  RunLog(folder.path(), 20, 40).record({30});
  EXPECT_EQ(steps_in(folder.path()), "train10 val10 train20 val20 train30 ");
  EXPECT_EQ(occurrences(contents(folder.path() / "metrics.jsonl"), "\n"), 5);
  EXPECT_EQ(occurrences(events_in(folder.path()), "train/loss"), 3);

  // The run was killed after that validation, and before the checkpoint that records it.
  RunLog(folder.path(), 20, 40, /*validated_at=*/10).record_validation(20, Scene().evaluated());
  EXPECT_EQ(steps_in(folder.path()), "train10 val10 train20 val20 ");

  RunLog(folder.path(), 0, 40).record({5});
  EXPECT_EQ(steps_in(folder.path()), "train5 ");
  EXPECT_EQ(occurrences(events_in(folder.path()), "train/loss"), 1);
}

TEST(RunLog, ANewLossTermShowsEverywhere) {
  const TempDir folder;
  Scene scene;
  scene.add({object_at(0)}, {detection_at(0, 0.5F)});
  const LossTerms terms{{"rpn_box_loss", 1}, {"roi_box_loss", 2}, {"roi_iou_loss", 3}, {"mask_loss", 4}};
  EXPECT_EQ(
      occurrences(progress_line({5, 1, terms}, {10, 1}), "losses (rpn 1.000, roi 2.000 + 3.000, mask 4.000)"),
      1);
  RunLog log(folder.path(), 0, 10);
  log.record({5, 1, terms});
  log.record_validation(5, scene.evaluated(), {1, terms});
  write_report(folder.path() / "report.html",
               {"", log.metrics_file(), scene.split, scene.classes, scene.results(), scene.evaluated(), 0});
  EXPECT_EQ(occurrences(contents(log.metrics_file()), R"("mask_loss":4)"), 1);
  EXPECT_EQ(occurrences(contents(log.metrics_file()), R"("val_mask_loss":4)"), 1);
  EXPECT_EQ(occurrences(events_in(folder.path()), "train/mask_loss"), 1);
  EXPECT_EQ(occurrences(contents(folder.path() / "report.html"), "mask_loss"), 1);
}

TEST(RunLog, WritesWhatIsNotFiniteAsNull) {
  EXPECT_EQ(to_json_line({kTrainRow, 3, 1.5, {{"a", NAN}, {"b", INFINITY}, {"c", 0.1}}}),
            R"({"kind":"train","step":3,"time":1.500,"a":null,"b":null,"c":0.1})"
            "\n");
}

TEST(Html, EncodesBase64) {
  EXPECT_EQ(data_url("a/b", "foob"), "data:a/b;base64,Zm9vYg==");
  EXPECT_EQ(data_url("a/b", "fooba"), "data:a/b;base64,Zm9vYmE=");
  EXPECT_EQ(data_url("a/b", "\xFF\xEF\x80"), "data:a/b;base64,/++A");
}

TEST(Html, AChartOfALongRunStaysSmall) {
  Chart chart{"Loss", "step", {{"loss"}}};
  for (int step = 1; step <= 100'000; ++step) chart.series[0].points.push_back({1.0 * step, 1.0 / step});
  const std::string html = chart_html(chart);
  EXPECT_LT(html.size(), 8000);
  EXPECT_EQ(occurrences(html, ">100000<"), 1);
}

TEST(Report, EmbedsTheWorstImagesAndKeepsNamesAsText) {
  const TempDir folder;
  Scene scene;
  scene.classes[0].name = "<b>\"cat\"</b>\x07";
  scene.add({object_at(0)}, {detection_at(0, 0.5F)}).add({object_at(0)}, {});
  scene.add({object_at(0)}, {detection_at(20, 0.9F)});
  for (ImageRecord& image : scene.split.images) {
    image.path = (folder.path() / ("photo" + image.id.text + ".png")).string();
    image.size = {30, 40};
    if (image.id.text != "2") write_image(image.path, black(30, 40));
  }
  RunLog log(folder.path(), 0, 10);
  log.record({.step = 5, .losses = {{"roi_box_loss", NAN}}});
  log.record({.step = 10, .losses = {{"roi_box_loss", 1}}});
  const fs::path file = folder.path() / "report.html";
  write_report(file, {"<b>run", log.metrics_file(), scene.split, scene.classes, scene.results(),
                      scene.evaluated(), 0});

  const std::string html = contents(file);
  EXPECT_EQ(occurrences(html, "<b>\"cat") + occurrences(html, "<b>run") + occurrences(html, "\x07"), 0);
  EXPECT_GT(occurrences(html, "&#60;b&#62;&#34;cat&#34;&#60;/b&#62;\\x07"), 0);
  EXPECT_EQ(occurrences(html, "<h3>Loss</h3>"), 1);
  EXPECT_EQ(occurrences(html, "nan"), 0);
  // The first image has no mistake, and the second cannot be read.
  EXPECT_EQ(occurrences(html, "photo1.png"), 0);
  EXPECT_LT(html.find("photo3.png"), html.find("photo2.png"));
  EXPECT_GT(occurrences(html, "photo2.png"), 1);
  // The worst image, and the cut-out of its suspect label.
  EXPECT_EQ(occurrences(html, "href="), 2);
  EXPECT_EQ(occurrences(html, "href=\"data:image/jpeg;base64,/9j/"), 2);
}

TEST(Report, SumsTheLesserClassesOfALargeConfusionMatrix) {
  const TempDir folder;
  Scene scene;
  scene.classes.resize(80, {"other", {"0"}});
  scene.classes[79].name = "last";
  scene.add({object_at(0, 79)}, {detection_at(0, 0.9F, 1)});
  const fs::path file = folder.path() / "report.html";
  write_report(file, {"", {}, scene.split, scene.classes, scene.results(), scene.evaluated(), 0});

  const std::string html = contents(file);
  EXPECT_EQ(occurrences(html, "<span>last</span>"), 1);
  EXPECT_EQ(occurrences(html, "<span><em>60 other classes</em></span>"), 1);
  EXPECT_EQ(occurrences(html, "<h2>Training"), 0);
}

}  // namespace
}  // namespace frcnn
