#include "ops/convolution/matrix.h"

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include <algorithm>

#include "ops/convolution/lanes.h"

namespace frcnn::cpu {
namespace {

struct OnFloats {
  template <typename Floats>
  static void add_product(Floats& sums, const float& left, const Floats& right) {
    sums += left * right;
  }
};

#ifdef __x86_64__
struct OnPairs {
  using Floats = Lanes<16>::Floats;
  __attribute__((target("avx512f,avx512bf16"))) static void add_product(Floats& sums, const float& left,
                                                                        const Floats& right) {
    sums = _mm512_dpbf16_ps(sums, reinterpret_cast<__m512bh>(_mm512_set1_ps(left)),
                            reinterpret_cast<__m512bh>(right));
  }
};

template <typename Body>
__attribute__((target("avx512f,avx512vl,avx512bw,avx512dq,avx512bf16"), flatten)) void with_bf16(
    const Body& body) {
  body();
}
#endif

template <typename L, typename Words, int kRows, int kVectors>
void multiply_tile(const Product& product, const float* left, const float* right, float* out) {
  const int64_t row_step = product.row_step, depth_step = product.depth_step, out_step = product.out_step;
  typename L::Floats sums[kRows][kVectors];
  const auto each_sum = [&](const auto& visit) {
    unrolled<kRows>([&](auto row) { unrolled<kVectors>([&](auto vector) { visit(row, vector); }); });
  };
  each_sum([&](int row, int vector) {
    sums[row][vector] = typename L::Floats{};
    __builtin_prefetch(out + row * out_step + vector * L::kCount, 1);
  });
  for (int rest = product.depth; rest > 0; rest -= kLineWords) {
    unrolled<kRows>([&](int row) { __builtin_prefetch(left + (kRows + row) * row_step, 0, 2); });
    for (const float* end = right + std::min(rest, kLineWords) * L::kPanelWidth; right != end;
         right += L::kPanelWidth, left += depth_step) {
      each_sum([&](int row, int vector) {
        Words::add_product(sums[row][vector], left[row * row_step], L::load(right + vector * L::kCount));
      });
    }
  }
  if (product.adds)
    each_sum([&](int row, int vector) {
      sums[row][vector] += L::load(out + row * out_step + vector * L::kCount);
    });
  each_sum(
      [&](int row, int vector) { L::store(out + row * out_step + vector * L::kCount, sums[row][vector]); });
}

// Each size of tile is a function of its own, for which `Compile` chooses the instructions.
template <typename L, typename Words, typename Compile>
void multiply_tiles(const Product& product, const Compile& compile) {
  for (int row = 0; row < product.rows; row += kTileRows) {
    for (int column = 0; column < product.columns; column += L::kPanelWidth) {
      const int rows = std::min(product.rows - row, kTileRows);
      const auto vectors =
          std::min<int64_t>(divide_up(product.columns - column, L::kCount), L::kPanelVectors);
      const float* left = product.left + row * product.row_step;
      const float* right = product.right.data + column * product.right.depth;
      float* out = product.out + row * product.out_step + column;
      unrolled<kTileRows * L::kPanelVectors>([&]<int kSize>(std::integral_constant<int, kSize>) {
        constexpr int kRows = kTileRows - kSize % kTileRows, kVectors = L::kPanelVectors - kSize / kTileRows;
        if (rows == kRows && vectors == kVectors)
          compile([&] { multiply_tile<L, Words, kRows, kVectors>(product, left, right, out); });
      });
    }
  }
}

}  // namespace

int panel_width() {
  int width = 0;
  with_lanes([&]<typename L>(L) { width = L::kPanelWidth; });
  return width;
}

void multiply(const Product& product) {
#ifdef __x86_64__
  static const Vectors vectors = usable_vectors();
  if (product.has_pairs)
    return multiply_tiles<Lanes<16>, OnPairs>(product, [](const auto& body) { with_bf16(body); });
  if (vectors == Vectors::kAvx512)
    return multiply_tiles<Lanes<16>, OnFloats>(product, [](const auto& body) { with_avx512(body); });
  if (vectors == Vectors::kAvx2)
    return multiply_tiles<Lanes<8>, OnFloats>(product, [](const auto& body) { with_avx2(body); });
#endif
  multiply_tiles<Lanes<4>, OnFloats>(product, [](const auto& body) { body(); });
}

}  // namespace frcnn::cpu
