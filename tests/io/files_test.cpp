#include <sys/resource.h>

#include <cstring>

#include "common/error.h"
#include "detection/io/pretrained.h"
#include "detection/io/state_dict.h"
#include "detection/io/torch_file.h"
#include "tests/io/models.h"
#include "tests/support/support.h"

namespace frcnn {
namespace {

constexpr uint64_t kAnySize = 1 << 30;

TensorMap mixed_tensors() {
  TensorMap tensors{{"a", zero_tensor(DType::kU8, {3})},
                    {"b", zero_tensor(DType::kF32, {2, 1, 3})},
                    {"empty", zero_tensor(DType::kF16, {4, 0})},
                    {"scalar", zero_tensor(DType::kI64, {})}};
  int next = 0;
  for (auto& [name, tensor] : tensors) {
    for (std::byte& byte : tensor.bytes) byte = static_cast<std::byte>(++next);
  }
  return tensors;
}

std::string eight_bytes(uint64_t number) { return {reinterpret_cast<const char*>(&number), sizeof(number)}; }

// The format before PyTorch 1.6. It has no checksum, so damage reaches the unpickler.
std::string legacy_torch_file(const TensorMap& tensors) {
  std::string keys = "](";
  std::string storages;
  char key = '0';
  for (const auto& [name, tensor] : tensors) {
    keys += std::string("U\1") + key++;
    storages += eight_bytes(tensor.bytes.size() / element_size(tensor.type));
    for (const char byte : tensor.values<char>()) storages += byte;
  }
  return "\x80\2\x8a\x0a\x6c\xfc\x9c\x46\xf9\x20\x6a\xa8\x50\x19.N.}." + pickle_state_dict(tensors) + keys +
         "e." + storages;
}

std::string mutate(std::string bytes, std::mt19937& random) {
  for (size_t edits = 1 + random() % 3; edits > 0 && !bytes.empty(); --edits) {
    const size_t at = random() % bytes.size();
    const size_t length = 1 + random() % 12;
    switch (random() % 8) {
      case 0:
        bytes.erase(at, random() % 4 == 0 ? bytes.size() : length);
        break;
      case 1:
        bytes.insert(at, bytes.substr(random() % bytes.size(), length));
        break;
      case 2:
        bytes.replace(at, 4, "\xff\xff\xff\x7f");
        break;
      case 3:
        bytes[at] = static_cast<char>('0' + random() % 10);
        break;
      default:
        bytes[at] = static_cast<char>(random());
    }
  }
  return bytes;
}

long peak_kilobytes() {
  rusage usage{};
  getrusage(RUSAGE_SELF, &usage);
  return usage.ru_maxrss;
}

// Any exception but an InputError fails the test, as does a crash.
void survives_mutations(const std::string& original, const std::function<TensorMap(const fs::path&)>& read) {
  const TempDir folder;
  ASSERT_TRUE(read(folder.write("file", original)) == mixed_tensors());
  const long peak_before = peak_kilobytes();
  std::seed_seq seed{7};
  std::mt19937 random(seed);
  int accepted = 0;
  int refused = 0;
  for (int round = 0; round < 4000; ++round) {
    const fs::path path = folder.write("mutant", mutate(original, random));
    try {
      for (const auto& [name, tensor] : read(path))
        ASSERT_EQ(byte_count(tensor.type, tensor.shape), tensor.bytes.size());
      ++accepted;
    } catch (const InputError& error) {
      ASSERT_TRUE(std::string_view(error.what()).starts_with(path.string())) << error.what();
      ++refused;
    }
    fs::remove(path);
  }
  EXPECT_GT(accepted, 50);
  EXPECT_GT(refused, 1000);
  EXPECT_LT(peak_kilobytes() - peak_before, 500'000);  // Much of it is room for a sanitizer's quarantine.
}

TEST(Safetensors, SurvivesMutations) {
  const TempDir folder;
  write_safetensors(folder.path() / "file", {mixed_tensors(), {{"key", "value"}}});
  survives_mutations(read_file(folder.path() / "file", kAnySize),
                     [](const fs::path& path) { return read_safetensors(path).tensors; });
}

TEST(TorchFile, ZipFormatSurvivesMutations) {
  const TempDir folder;
  write_torch_file(folder.path() / "file", mixed_tensors());
  survives_mutations(read_file(folder.path() / "file", kAnySize), read_torch_file);
}

TEST(TorchFile, LegacyFormatSurvivesMutations) {
  survives_mutations(legacy_torch_file(mixed_tensors()), read_torch_file);
}

TEST(Pickle, DeepNestingNeedsNoStackAndEndlessValuesAreRefused) {
  const std::string deep = "N" + std::string(500'000, '\x85') + ".";
  std::string_view bytes = deep;
  EXPECT_EQ(parse_pickle(bytes, "deep").root, 500'000);
  const std::string endless(2'000'000, 'N');
  bytes = endless;
  EXPECT_TRUE(refuses([&] { parse_pickle(bytes, "endless"); }, {"endless", "million"}));
}

TEST(Safetensors, RefusesHeadersThatDoNotDescribeTheData) {
  const TempDir folder;
  const auto refuses_header = [&](const std::string& header, const std::string& word) {
    const fs::path path = folder.write("file", eight_bytes(header.size()) + header + "12345678");
    return refuses([&] { read_safetensors(path); }, {path.string(), word});
  };
  const auto entry = [](const char* type, const char* shape, const char* range) {
    return fmt::format(R"({{"dtype":"{}","shape":{},"data_offsets":{}}})", type, shape, range);
  };
  const std::string whole = entry("F32", "[2]", "[0,8]");
  EXPECT_TRUE(refuses_header(R"({"a":)" + whole + R"(,"b":)" + whole + "}", "does not start"));
  EXPECT_TRUE(
      refuses_header(R"({"a":)" + entry("F32", "[4611686018427387906]", "[0,8]") + "}", "do not fit"));
  EXPECT_TRUE(refuses_header(R"({"a":)" + entry("F32", "[-2]", "[0,8]") + "}", "malformed"));
  EXPECT_TRUE(
      refuses_header(R"({"a":)" + entry("U8", "[99999999999]", "[0,99999999999]") + "}", "truncated"));
  EXPECT_TRUE(refuses_header(R"({"a":)" + entry("F8_E4M3", "[8]", "[0,8]") + "}", "F8_E4M3"));
  EXPECT_TRUE(
      refuses_header(R"({"a":)" + std::string(100'000, '[') + std::string(100'000, ']') + "}", "malformed"));
  EXPECT_TRUE(
      refuses([&] { read_safetensors(folder.write("file", eight_bytes(1 << 30) + "{}")); }, {"limit"}));
}

TEST(Checkpoint, KeepsEverythingAndGivesTheSameBytesAgain) {
  const TempDir folder;
  Checkpoint written{small_model({{"a \"b\"\n", {"123456789012345678901234567890"}}, {"é", {"1", false}}}),
                     TensorFile{mixed_tensors(), {{"step", "12"}, {"stale_validations", "2"}}}};
  written.model.config.data.holdout_by = HoldoutBy::kScene;
  written.model.standing = {12};
  write_checkpoint(folder.path() / "first", written);
  const Checkpoint read = read_checkpoint(folder.path() / "first");
  EXPECT_TRUE(read.model.classes == written.model.classes);
  EXPECT_TRUE(read.model.classes[0].id.is_number);
  EXPECT_FALSE(read.model.classes[1].id.is_number);
  EXPECT_EQ(read.model.min_score, 0.125);
  EXPECT_EQ(to_yaml(read.model.config), to_yaml(written.model.config));
  EXPECT_TRUE(read.state.tensors == written.state.tensors);
  EXPECT_EQ(read.state.metadata, written.state.metadata);
  EXPECT_TRUE(read_model(folder.path() / "first").weights == written.model.weights);
  write_checkpoint(folder.path() / "second", read);
  EXPECT_TRUE(read_file(folder.path() / "first", kAnySize) == read_file(folder.path() / "second", kAnySize));
}

TEST(Checkpoint, AnOlderTrainingStateIsMigratedAsItIsRead) {
  const TempDir folder;
  const auto through_a_file = [&](const Checkpoint& checkpoint) {
    write_checkpoint(folder.path() / "last", checkpoint);
    return read_checkpoint(folder.path() / "last");
  };
  using Metadata = std::map<std::string, std::string>;
  Checkpoint older{small_model(),
                   TensorFile{{}, {{"step", "3"}, {"shipped_config", "tiny\nmodel:\n  width: 16\n"}}}};
  EXPECT_EQ(through_a_file(older).state.metadata,
            (Metadata{{"step", "3"}, {"shipped_config", "tiny"}, {"stale_validations", "0"}}));
  EXPECT_EQ(through_a_file(older).model.config.data.holdout_by, HoldoutBy::kSource);
  older.state.metadata["shipped_config"] = "";
  older.model.config.data.holdout_of = "0123";
  EXPECT_FALSE(through_a_file(older).state.metadata.contains("shipped_config"));
  EXPECT_EQ(through_a_file(older).model.config.data.holdout_by, HoldoutBy::kName);
}

// The metadata is spelled out, so that this fails if the reader and the writer change together.
TEST(Checkpoint, VersionOneStaysReadableAndIsHeldToItsConfig) {
  const TempDir folder;
  const fs::path path = folder.path() / "model";
  const TensorFile sound{
      small_model().weights,
      {{"frcnn_format", "1"},
       {"config", "model: {backbone: resnet18, width: 8, fpn_channels: 8, head_channels: 8}"},
       {"classes", R"(["cat","dog"])"},
       {"class_ids", R"(["7","\"x\""])"},
       {"min_score", "0.25"},
       {"a_later_key", "ignored"}}};
  write_safetensors(path, sound);
  EXPECT_EQ(read_model(path).classes.at(1).id.text, "x");
  EXPECT_EQ(read_model(path).min_score, 0.25);

  const auto refuses_with = [&](const std::string& key, const std::string& value, const std::string& word) {
    TensorFile file = sound;
    file.metadata[key] = value;
    write_safetensors(path, file);
    return refuses([&] { read_model(path); }, {path.string(), word});
  };
  EXPECT_TRUE(refuses_with("config", "model: {backbone: resnet18}", "backbone.body.conv1.weight"));
  EXPECT_TRUE(refuses_with("classes", R"(["cat"])", "2 ids"));
  EXPECT_TRUE(refuses_with("classes", "cat", "'classes'"));
  EXPECT_TRUE(refuses_with("min_score", "2", "min_score"));
  EXPECT_TRUE(refuses_with("frcnn_format", "one", "version"));
}

class Pretrained : public testing::Test {
 protected:
  Pretrained() { options.weights = (folder.path() / "weights").string(); }

  TensorMap classifier() const {
    TensorMap tensors{{"fc.bias", zero_tensor(DType::kF32, {1000})},
                      {"bn1.num_batches_tracked", zero_tensor(DType::kI64, {})}};
    for (const auto& [name, tensor] : model.weights) {
      if (name.starts_with("backbone.body.")) tensors[name.substr(std::strlen("backbone.body."))] = tensor;
    }
    return tensors;
  }

  TensorMap weights_without(const std::vector<std::string>& prefixes) const {
    TensorMap tensors = model.weights;
    for (const std::string& prefix : prefixes) {
      std::erase_if(tensors, [&](const auto& entry) { return entry.first.starts_with(prefix); });
    }
    return tensors;
  }

  TensorMap load_pretrained(const std::vector<ClassInfo>& classes) const {
    StartingWeights start = starting_weights(options, classes, 0);
    std::erase_if(start.tensors, [&](const auto& entry) { return !start.pretrained.contains(entry.first); });
    return start.tensors;
  }

  TempDir folder;
  Model model = small_model();
  ModelOptions options = model.config.model;
};

TEST_F(Pretrained, AClassifierGivesTheBackbone) {
  const TensorMap backbone = weights_without({"backbone.fpn.", "rpn.", "roi_heads."});
  write_safetensors(options.weights, {classifier(), {}});
  EXPECT_TRUE(load_pretrained(model.classes) == backbone);
  write_torch_file(options.weights, classifier());
  EXPECT_TRUE(load_pretrained(model.classes) == backbone);
}

TEST_F(Pretrained, ClassLayersCountAsPretrainedOnlyIfEveryClassIsKnown) {
  const TensorMap shared = weights_without({"roi_heads.box_predictor."});
  write_checkpoint(options.weights, {model, {mixed_tensors(), {}}});
  EXPECT_TRUE(load_pretrained(model.classes) == model.weights);
  EXPECT_TRUE(load_pretrained({model.classes[1], {"owl"}}) == shared);
  write_torch_file(options.weights, model.weights);
  EXPECT_TRUE(load_pretrained(model.classes) == model.weights);
  EXPECT_TRUE(load_pretrained({model.classes[0]}) == shared);
}

TEST_F(Pretrained, WeightsOfAnotherNetworkAreRefusedByName) {
  write_safetensors(options.weights, {classifier(), {}});
  const auto load = [&] { load_pretrained(model.classes); };
  options.norm = Norm::kGroup;
  EXPECT_TRUE(refuses(load, {options.weights, "bn1.running_mean", "model.norm"}));
  options.backbone = "resnet34";
  EXPECT_TRUE(refuses(load, {"layer1.2.conv1.weight", "missing"}));
  options.width = 16;
  EXPECT_TRUE(refuses(load, {"[8, 3, 7, 7]", "[16, 3, 7, 7]"}));
  options.weights = "weights/absent.pth";
  EXPECT_TRUE(refuses(load, {"no file 'weights/absent.pth'", "Hugging Face id"}));
}

}  // namespace
}  // namespace frcnn
