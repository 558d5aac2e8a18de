#include "common/text.h"

#include "common/encoding.h"
#include "data/dataset/related_images.h"
#include "data/files/fold.h"
#include "tests/support/support.h"

namespace frcnn {
namespace {

using std::string_view_literals::operator""sv;

TEST(DecodeText, ReadsUnicodeWithOrWithoutItsMark) {
  for (const std::string_view bytes :
       {"cl\xc3\xa9"sv, "\xef\xbb\xbf\x63l\xc3\xa9"sv, "\xff\xfe\x63\0l\0\xe9\0"sv, "\xfe\xff\0c\0l\0\xe9"sv,
        "c\0l\0\xe9\0"sv, "\0c\0l\0\xe9"sv}) {
    const Text text = decode_text(bytes, "names");
    EXPECT_EQ(text.utf8, "cl\u00e9") << printable(bytes);
    EXPECT_FALSE(text.is_guess);
  }
  for (const std::string_view plain : {"a", "0\n", "+/v8 ", " a b c d e"})
    EXPECT_EQ(decode_text(plain, "names").utf8, plain);
}

TEST(DecodeText, TakesOtherBytesAsWesternUnlessACodePageIsNamed) {
  const Text guessed = decode_text("cl\xe9", "names");
  EXPECT_TRUE(guessed.is_guess);
  EXPECT_EQ(guessed.utf8, "cl\u00e9");
  EXPECT_EQ(decode_text("\xc3\xa8", "names", "gbk").utf8, "\u732b");  // which is UTF-8 as well
  EXPECT_EQ(decode_text("\xef\xbb\xbf\xc3\xa8", "names", "gbk").utf8, "\u00e8");
  EXPECT_TRUE(refuses([] { decode_text("\x81 ", "names", "shift_jis"); }, {"names", "shift_jis"}));
}

TEST(Printable, EscapesWhatATerminalWouldObey) {
  EXPECT_EQ(printable("\u00e9\x1b\u009b\x9b\x7f\u732b"), "\u00e9\\x1b\\x9b\\x9b\\x7f\u732b");
}

TEST(Paths, FoldJoinsBothFormsOfAnyScript) {
  EXPECT_EQ(fold("\u304c\ud55c\u1ec7\u0411"), fold("\u304b\u3099\u1112\u1161\u11abe\u0431"));
  EXPECT_NE(fold("\u304c"), fold("\u304b"));
}

TEST(Paths, TheFoldOfHoldOutsLeavesOtherScriptsAlone) {
  EXPECT_EQ(fold_latin("\u00c9t%C3%A9\u00a0\u0130\u017b"), "ete iz");
  const std::string others = "\u0411\u0439\u1ec7\u304c\u00d8\u0141\xe9";
  EXPECT_EQ(fold_latin(others), others);
}

TEST(SourceOf, DropsTheMarksOfTilesAndCopiesOnly) {
  for (const char* name :
       {"Field_0_0_512_512.png", "field__1024__0___824.jpg", "field__0_0_640_640.jpg", "field_tile_2_3.jpg",
        "field_aug2_jpg.rf.0a1b.jpg", "field_0_64_512_576_flipped.jpg"}) {
    EXPECT_EQ(source_of(name), "field") << name;
  }
  for (const std::string stem :
       {"cam_2024_01_15_1200", "img_1_2_3_4", "carrot_7", "tile_3", "0001", "a__1", ""}) {
    EXPECT_EQ(source_of(stem + ".jpg"), stem);
  }
}

}  // namespace
}  // namespace frcnn
