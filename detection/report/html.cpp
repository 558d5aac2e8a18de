#include "detection/report/html.h"

#include <fmt/core.h>
#include <openssl/evp.h>

#include "common/text.h"

namespace frcnn {
namespace {

constexpr std::string_view kStyle = R"css(
body { font: 15px/1.45 system-ui, sans-serif; color: #1c2330; background: #f5f6f8; margin: 0 auto;
       max-width: 1200px; padding: 16px 24px 48px; }
h1 { font-size: 24px; margin: 8px 0 0; overflow-wrap: anywhere; }
h2 { font-size: 18px; margin: 32px 0 8px; }
h3 { font-size: 14px; margin: 0 0 6px; }
p { color: #566072; margin: 4px 0 10px; }
.grid { display: grid; gap: 12px; grid-template-columns: repeat(auto-fill, minmax(min(340px, 100%), 1fr)); }
.cutouts { grid-template-columns: repeat(auto-fill, minmax(min(220px, 100%), 1fr)); }
.photos { grid-template-columns: repeat(auto-fill, minmax(min(480px, 100%), 1fr)); }
.tiles { display: grid; gap: 12px; grid-template-columns: repeat(auto-fit, minmax(120px, 1fr)); }
.card { background: #fff; border: 1px solid #dfe3ea; border-radius: 8px; padding: 12px; margin: 0;
        overflow-x: auto; }
.tiles b { display: block; font-size: 26px; }
table { border-collapse: collapse; font-size: 14px; font-variant-numeric: tabular-nums; }
th, td { padding: 3px 8px; text-align: right; white-space: nowrap; }
th { font-weight: 500; }
tbody th, th:first-child { text-align: left; max-width: 220px; overflow: hidden; text-overflow: ellipsis; }
thead th { color: #566072; vertical-align: bottom; }
.rows { width: 100%; }
.rows tbody tr { border-top: 1px solid #eceef2; }
.bar { width: 40%; }
.bar div { height: 12px; background: #c8443c; border-radius: 2px; }
.card:has(.matrix) { width: fit-content; max-width: calc(100% - 26px); }
.matrix td { border: 1px solid #eceef2; text-align: center; min-width: 30px; padding: 5px 3px; }
.matrix thead span { writing-mode: vertical-rl; transform: rotate(180deg); max-height: 140px;
                     overflow: hidden; text-overflow: ellipsis; }
.matrix thead th { text-align: center; }
.chart { width: 100%; font-size: 11px; fill: #566072; }
.chart line { stroke: #e6e9ee; }
.chart polyline, .spark polyline { fill: none; stroke-width: 1.6; stroke-linejoin: round; }
.spark { width: 100px; height: 24px; background: #f0f3f8; stroke: #2563c9; display: block; margin-left: auto; }
.legend { font-size: 12px; overflow-wrap: anywhere; }
.legend span { margin-right: 12px; display: inline-block; }
.legend i { display: inline-block; width: 12px; height: 4px; margin: 0 4px 3px 0; }
figcaption { font-size: 13px; margin-top: 6px; overflow-wrap: anywhere; }
.photo { width: 100%; max-height: 620px; display: block; }
.photo path { fill: currentColor; fill-opacity: .25; fill-rule: evenodd; stroke-dasharray: none; }
.photo rect, .photo path, .photo polygon { stroke: currentColor; vector-effect: non-scaling-stroke; }
.photo rect, .photo polygon { fill: none; stroke-width: 1.5; }
.photo text { fill: currentColor; stroke: #000; stroke-width: .25em; paint-order: stroke;
              stroke-linejoin: round; font-weight: 600; }
.found, .unfound, .ignored { stroke-dasharray: 5 3; }
.photo text { stroke-dasharray: none; }
.found { color: #fff; } .unfound { color: #ffc933; } .ignored { color: #9db4d6; }
.correct { color: #3ee07a; } .false { color: #ff6b6b; }
label { background: #1c2330; border-radius: 4px; padding: 2px 8px; margin: 0 12px 10px 2px; font-size: 13px;
        display: inline-block; }
#found:not(:checked) ~ * .found, #unfound:not(:checked) ~ * .unfound, #ignored:not(:checked) ~ * .ignored,
#correct:not(:checked) ~ * .correct, #false:not(:checked) ~ * .false { display: none; }
)css";

}  // namespace

std::string escape_html(std::string_view text) {
  constexpr std::string_view kSpecial = "<>&\"'";
  std::string escaped;
  for (const char letter : printable(text)) {
    if (kSpecial.find(letter) == kSpecial.npos) {
      escaped += letter;
    } else {
      escaped += fmt::format("&#{};", int{letter});
    }
  }
  return escaped;
}

std::string data_url(std::string_view media_type, std::string_view bytes) {
  std::string digits((bytes.size() + 2) / 3 * 4, '\0');
  EVP_EncodeBlock(reinterpret_cast<unsigned char*>(digits.data()),
                  reinterpret_cast<const unsigned char*>(bytes.data()), static_cast<int>(bytes.size()));
  return fmt::format("data:{};base64,{}", media_type, digits);
}

std::string html_page(std::string_view title, std::string_view body) {
  return fmt::format(R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<title>{0}</title><style>{1}</style></head>
<body><h1>{0}</h1>
{2}
</body></html>
)",
                     escape_html(title), kStyle, body);
}

}  // namespace frcnn
