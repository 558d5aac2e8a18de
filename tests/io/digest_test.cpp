#include <fstream>

#include "common/error.h"
#include "detection/io/sha256.h"
#include "tests/io/models.h"
#include "tests/support/support.h"

namespace frcnn {
namespace {

TEST(Sha256, GivesThePublishedDigestOfAbc) {
  EXPECT_EQ(Sha256().add("a").add("bc").hex(),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
}

class Damage : public testing::Test {
 protected:
  Damage() {
    Checkpoint checkpoint;
    checkpoint.model = small_model();
    checkpoint.state.tensors["moment"] = checkpoint.model.weights.at("backbone.body.conv1.weight");
    checkpoint.state.metadata["step"] = "7";
    write_checkpoint(path, checkpoint);
    whole = read_file(path, 1 << 30);
    original = read_checkpoint(path);
  }

  // Refused, or read as if nothing had happened.
  bool is_harmless(size_t offset, const std::string& bytes) {
    std::fstream(path).seekp(static_cast<std::streamoff>(offset)) << bytes;
    bool is_same = true;
    try {
      const Checkpoint read = read_checkpoint(path);
      is_same = read.model.weights == original.model.weights &&
                model_metadata(read.model) == model_metadata(original.model) &&
                read.state.tensors == original.state.tensors && read.state.metadata.at("step") == "7";
    } catch (const InputError&) {
      ++refusals;
    }
    std::fstream(path).seekp(static_cast<std::streamoff>(offset)) << whole.substr(offset, bytes.size());
    return is_same;
  }

  TempDir dir;
  fs::path path = dir.path() / "checkpoint";
  std::string whole;
  Checkpoint original;
  size_t refusals = 0;
};

TEST_F(Damage, ToAnyOneBlockIsFound) {
  constexpr size_t kBlock = 4096;
  for (size_t offset = 0; offset < whole.size(); offset += kBlock) {
    std::string flipped = whole.substr(offset, kBlock);
    for (char& byte : flipped) byte = static_cast<char>(~byte);
    ASSERT_TRUE(is_harmless(offset, flipped)) << offset;
    ASSERT_TRUE(is_harmless(offset, std::string(flipped.size(), '\0'))) << offset;
  }
  EXPECT_GE(refusals, 2 * (whole.size() / kBlock));
}

TEST_F(Damage, ToOneBitOfTheMetadataIsFound) {
  for (size_t offset = 0; offset < whole.find("data_offsets"); offset += 7) {
    ASSERT_TRUE(is_harmless(offset, std::string(1, static_cast<char>(whole[offset] ^ 1)))) << offset;
  }
  EXPECT_GT(refusals, 0U);
}

}  // namespace
}  // namespace frcnn
