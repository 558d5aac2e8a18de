#include <algorithm>
#include <set>

#include "common/error.h"
#include "common/text.h"
#include "data/dataset/classes.h"
#include "data/dataset/splits.h"
#include "data/files/fold.h"
#include "data/files/paths.h"
#include "data/formats/load_dataset.h"
#include "tests/data/mutate.h"
#include "tests/data/samples.h"
#include "tests/support/support.h"

namespace frcnn {
namespace {

using Names = std::vector<std::string>;

// `images` images, each with one box of `category`.
std::string coco_file(int images, int category, const std::string& categories) {
  Names entries;
  Names boxes;
  for (int id = 0; id < images; ++id) {
    entries.push_back(fmt::format(R"({{"id":{0},"file_name":"{0}.ppm","width":20,"height":10}})", id));
    boxes.push_back(fmt::format(R"({{"image_id":{},"category_id":{},"bbox":[1,2,3,4]}})", id, category));
  }
  return fmt::format(R"({{"images":[{}],"annotations":[{}],"categories":[{}]}})", join(entries, ","),
                     join(boxes, ","), categories);
}

Dataset load(const fs::path& path) { return load_dataset({.path = path}, Images::kNotNeeded); }

Names ids_of(const std::vector<ClassInfo>& classes) {
  Names ids(classes.size());
  std::ranges::transform(classes, ids.begin(), [](const ClassInfo& entry) { return entry.id.text; });
  return ids;
}

std::set<std::string> held_out(const DataOptions& options, Images images) {
  Dataset dataset = load_dataset(options, images);
  const size_t total = dataset.splits.front().images.size();
  ensure_train_and_val(dataset, options);
  std::set<std::string> names;
  for (const ImageRecord& image : select_split(dataset, "").images) names.emplace(name_of(image.path));
  EXPECT_EQ(select_split(dataset, "train").images.size() + names.size(), total);
  for (const ImageRecord& image : select_split(dataset, "train").images) {
    EXPECT_FALSE(names.contains(std::string(name_of(image.path))));
  }
  return names;
}

TEST(Holdout, IsFoundAgainWhereverTheFolderLiesAndInAnyFormat) {
  const TempDir dir;
  dir.write("first/set.json", coco_file(40, 1, R"({"id":1,"name":"cat"})"));
  for (int id = 0; id < 40; ++id) {
    dir.write(fmt::format("first/images/{}.ppm", id), sample_image());
    dir.write(fmt::format("first/labels/{}.txt", id), "0 0.125 0.4 0.15 0.4");
  }
  const auto first = held_out({.path = dir.path() / "first/set.json"}, Images::kNeeded);
  EXPECT_EQ(first.size(), 4U);
  const fs::path moved = dir.path() / "train";
  fs::rename(dir.path() / "first", moved);
  EXPECT_EQ(held_out({.path = moved / "set.json"}, Images::kNotNeeded), first);
  EXPECT_EQ(held_out({.path = moved, .format = DataFormat::kYolo}, Images::kNeeded), first);
  EXPECT_NE(held_out({.path = moved, .holdout_seed = 1}, Images::kNeeded), first);
}

TEST(Holdout, NeverTrainsOnAGivenValSplit) {
  const TempDir dir;
  const std::string cat = R"({"id":1,"name":"cat"})";
  const DataOptions options{.path = dir.write("set.json", coco_file(10, 1, cat)), .val = "part.json"};
  dir.write("part.json", coco_file(3, 1, cat));
  Dataset dataset = load_dataset(options, Images::kNotNeeded);
  ensure_train_and_val(dataset, options);
  EXPECT_EQ(select_split(dataset, "train").images.size(), 7U);
  EXPECT_EQ(select_split(dataset, "val").images.size(), 3U);
}

TEST(Holdout, NeedsSomethingToTrainOn) {
  Dataset empty{.splits = {{.name = "train", .images = {{}, {}}}}};
  EXPECT_TRUE(refuses([&] { ensure_train_and_val(empty, {}); }, {"no boxes"}));
  Dataset untrainable{.splits = {{.name = "val"}, {.name = "test"}}};
  EXPECT_TRUE(refuses([&] { ensure_train_and_val(untrainable, {}); }, {"no 'train'", "val, test"}));
}

TEST(SelectSplit, TakesValOrAnAliasOrTheOnlyOne) {
  const Dataset dataset{.splits = {{.name = "train"}, {.name = "val"}}};
  for (const char* name : {"", "val", "valid", "validation", "val2017"})
    EXPECT_EQ(select_split(dataset, name).name, "val");
  EXPECT_TRUE(refuses([&] { select_split(dataset, "test"); }, {"'test'", "train, val"}));
  EXPECT_EQ(select_split({.splits = {{.name = "all"}}}, "").name, "all");
}

TEST(AlignClasses, PutsTheModelsFirstWithTheSplitsOwnIds) {
  const TempDir dir;
  dir.write("train.json",
            coco_file(1, 1, R"({"id":1,"name":"cat"},{"id":2,"name":"dog"},{"id":3,"name":"eel"})"));
  dir.write("val.json", coco_file(1, 1, R"({"id":1,"name":"dog"},{"id":5,"name":"cat"})"));
  Dataset dataset = load(dir.path());
  EXPECT_EQ(ids_of(dataset.classes), (Names{"1", "2", "3"}));
  EXPECT_EQ(ids_of(classes_of(dataset, select_split(dataset, "val"))), (Names{"5", "1", "3"}));
  EXPECT_TRUE(
      refuses([&] { align_classes(dataset, {{"cat"}, {"dogs"}}, "val"); }, {"'val'", "dog", "'dogs'"}));

  align_classes(dataset, {{"Dog", {"8"}}, {"fox", {"5"}}, {"gnu", {"9"}}}, "val");
  EXPECT_EQ(class_names(dataset.classes), (Names{"Dog", "fox", "gnu", "cat", "eel"}));
  EXPECT_EQ(ids_of(dataset.classes), (Names{"1", "2", "9", "5", "3"}));
  EXPECT_EQ(select_split(dataset, "val").images[0].objects[0].label, 0);
  EXPECT_EQ(select_split(dataset, "train").images[0].objects[0].label, 3);
  EXPECT_EQ(classes_of(dataset, select_split(dataset, "train"))[3].id.text, "1");
}

TEST(Fingerprint, FollowsNamesSizesAndBoxesButNotTheFolder) {
  const Split split{.images = {{.path = "/a/x.jpg", .size = {10, 20}, .objects = {{1, 2, 3, 4}}}}};
  const auto after = [&](const std::function<void(ImageRecord&)>& change) {
    Split changed = split;
    change(changed.images.front());
    return fingerprint(changed);
  };
  EXPECT_EQ(after([](ImageRecord& image) { image.path = "/b/c/x.jpg"; }), fingerprint(split));
  EXPECT_NE(after([](ImageRecord& image) { image.path = "/a/y.jpg"; }), fingerprint(split));
  EXPECT_NE(after([](ImageRecord& image) { image.size = {20, 10}; }), fingerprint(split));
  EXPECT_NE(after([](ImageRecord& image) { image.objects[0].x += 0.01; }), fingerprint(split));
  EXPECT_NE(after([](ImageRecord& image) { image.objects[0].label = 1; }), fingerprint(split));
  EXPECT_NE(after([](ImageRecord& image) { image.objects[0].crowd = true; }), fingerprint(split));
}

TEST(Coco, EntriesSurviveEveryCutBetweenPieces) {
  const TempDir dir;
  const std::string tail = R"(", )" + coco_file(1, 1, R"({"id":1,"name":"a\\\"]}"})").substr(1);
  const std::string path = dir.path() / "set.json";
  for (size_t shift = 0; shift < tail.size(); ++shift) {
    const std::string head = R"({"info": ")";
    write_unsynced(path, head + std::string((1 << 17) - head.size() - shift, 'x') + tail);
    const Dataset dataset = load(path);
    ASSERT_EQ(class_names(dataset.classes), Names{R"(a\"]})"}) << shift;
    ASSERT_EQ(dataset.splits.at(0).images.at(0).objects.at(0).height, 4);
  }
  EXPECT_EQ(load(dir.write("long.json", coco_file(9000, 1, ""))).splits[0].images.at(8999).objects.size(),
            1U);
}

TEST(Paths, FoldLeavesWhatSurvivesAMove) {
  EXPECT_EQ(fold("..\\Media\\Caf\u00e9%20\u017d\u00dc.JPG"), "../media/cafe zu.jpg");
  EXPECT_EQ(fold("cafe\u0301 100%"), "cafe 100%");
  EXPECT_EQ(fold("\u732b\u00df"), "\u732b\u00df");
}

TEST(MutatedAnnotations, GiveASoundDatasetOrAnInputError) {
  constexpr int kRounds = 400;
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): failures must repeat.
  for (const Sample& victim : kSamples) {
    const TempDir dir;
    write_samples(dir.path(), victim.format);
    ASSERT_FALSE(
        load_dataset({.path = dir.path()}, Images::kNeeded).splits.at(0).images.at(0).objects.empty());
    int loaded = 0;
    for (int round = 0; round < kRounds; ++round) {
      const std::string mutant = mutate(std::string(victim.contents), random);
      SCOPED_TRACE(mutant);
      write_unsynced(dir.path() / victim.name, mutant);
      try {
        EXPECT_TRUE(is_sound(load_dataset({.path = dir.path()}, Images::kNeeded, sample_use(round))));
        ++loaded;
      } catch (const InputError& error) {
        EXPECT_NE(std::string_view(error.what()).find(dir.path().string()), std::string_view::npos)
            << error.what();
      }
    }
    EXPECT_TRUE(loaded > 0 && loaded < kRounds) << victim.name << " loaded " << loaded << " times";
  }
}

}  // namespace
}  // namespace frcnn
