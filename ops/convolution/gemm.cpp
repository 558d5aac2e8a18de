#include "ops/convolution/gemm.h"

#include <algorithm>

#include "ops/convolution/lanes.h"

namespace frcnn::cpu {
namespace {

struct OnFloats {
  template <typename Floats>
  static Floats add_product(Floats sums, float left, Floats right) {
    return sums + left * right;
  }
};

#ifdef __x86_64__
// In an unrolled loop, GCC would move the sums from one register to another.
struct OnFloatsOfAvx2 {
  using Floats = Lanes<8>::Floats;
  __attribute__((target("avx2,fma"))) static Floats add_product(Floats sums, float left, Floats right) {
    asm volatile("vfmadd231ps %2, %1, %0" : "+x"(sums) : "x"(_mm256_set1_ps(left)), "x"(right));
    return sums;
  }
};

struct OnPairs {
  using Floats = Lanes<16>::Floats;
  __attribute__((target("avx512f,avx512bf16"))) static Floats add_product(Floats sums, float left,
                                                                          Floats right) {
    return _mm512_dpbf16_ps(sums, reinterpret_cast<__m512bh>(_mm512_set1_ps(left)),
                            reinterpret_cast<__m512bh>(right));
  }
};

template <typename Body>
__attribute__((target("avx512f,avx512vl,avx512bw,avx512dq,avx512bf16"), flatten)) void with_bf16(
    const Body& body) {
  body();
}
#endif

// Hides how a value came about, so that the compiler keeps the addresses as they are written.
template <typename T>
void keep_in_register(T& value) {
  asm("" : "+r"(value));
}

// Spreads a product's upcoming lines evenly over its tiles' steps.
class Fetcher {
 public:
  Fetcher(const Product& product, int panel_width) : rest_(product.upcoming) {
    if (rest_.begin == rest_.end) return;
    const int64_t visits = divide_up(product.rows, kTileRows) * divide_up(product.columns, panel_width) *
                           divide_up(product.depth, kLineWords);
    words_per_visit_ = round_up(divide_up(rest_.end - rest_.begin, std::max<int64_t>(visits, 1)), kLineWords);
  }

  void fetch_some() {
    const float* until = std::min(rest_.begin + words_per_visit_, rest_.end);
    for (; rest_.begin < until; rest_.begin += kLineWords) prefetch_to_l2(rest_.begin);
  }

 private:
  Upcoming rest_;
  int64_t words_per_visit_ = 0;
};

// The sums of a tile stay in registers.
template <typename L, typename Words, int kRows, int kVectors>
struct MicroKernel {
  static constexpr int kUnrolled = 4;
  static constexpr int kAhead = 24;  // steps by which the right operand is fetched early

  typename L::Floats sums[kRows][kVectors];
  Fetcher* fetcher;

  static void each_sum(const auto& visit) {
    unrolled<kRows>([&](auto row) { unrolled<kVectors>([&](auto vector) { visit(row, vector); }); });
  }

  // `left_of(row)` gives that row's word of the step.
  void add_step(const auto& left_of, const float* right) {
    std::array<typename L::Floats, kVectors> columns;
    unrolled<kVectors>([&](int vector) { columns[vector] = L::load(right + vector * L::kCount); });
    unrolled<kRows>([&](int row) {
      const float left = left_of(row);
      unrolled<kVectors>([&](int vector) {
        sums[row][vector] = Words::add_product(sums[row][vector], left, columns[vector]);
      });
    });
  }

  void add_steps(const Product& product, const float* left, const float* right, int depth) {
    const int64_t row_step = product.row_step, depth_step = product.depth_step,
                  right_step = product.right.depth_step;
    for (int rest = depth; rest > 0; rest -= kLineWords) {
      unrolled<kRows>([&](int row) { prefetch_to_l2(left + (kRows + row) * row_step); });
      fetcher->fetch_some();
      for (const float* end = right + std::min(rest, kLineWords) * right_step; right != end;
           right += right_step, left += depth_step)
        add_step([&](int row) { return left[row * row_step]; }, right);
    }
  }

  // AVX2's steps are so short that a core's other hardware thread, or a narrow decoder, leaves no room for a
  // loop's own instructions. These two take a multiple of kUnrolled steps.
  void add_along_rows(const Product& product, const float* left, const float* right, int depth) {
    const int64_t next_tile = kRows * product.row_step;
    std::array<const float*, kRows> ends;
    unrolled<kRows>([&](int row) { keep_in_register(ends[row] = left + row * product.row_step + depth); });
    for (int64_t step = -depth; step < 0; step += kUnrolled, right += kUnrolled * L::kPanelWidth) {
      keep_in_register(step);
      keep_in_register(right);
      if (step % kLineWords == 0) {
        unrolled<kRows>([&](int row) { prefetch_to_l2(ends[row] + next_tile + step); });
        fetcher->fetch_some();
      }
      unrolled<kUnrolled>([&](int more) {
        prefetch_to_l1(right + (more + kAhead) * L::kPanelWidth);
        add_step([&](int row) { return ends[row][step + more]; }, right + more * L::kPanelWidth);
      });
    }
  }

  void add_along_columns(const Product& product, const float* left, const float* right, int depth) {
    const int64_t depth_step = product.depth_step, right_step = product.right.depth_step;
    for (const float* end = right + depth * right_step; right != end;) {
      unrolled<kUnrolled>([&](int /*more*/) {
        keep_in_register(left);
        keep_in_register(right);
        prefetch_to_l1(right + 8 * right_step);
        add_step([&](int row) { return left[row]; }, right);
        left += depth_step;
        right += right_step;
      });
    }
  }

  void multiply(const Product& product, const float* left, const float* right, float* out) {
    const int64_t out_step = product.out_step;
    each_sum([&](int row, int vector) {
      sums[row][vector] = typename L::Floats{};
      prefetch_to_l1(out + row * out_step + vector * L::kCount);
    });
    int done = 0;
    if constexpr (L::kCount == 8 && kRows == kTileRows) {
      done = product.depth / kUnrolled * kUnrolled;
      if (product.depth_step == 1 && product.right.depth_step == L::kPanelWidth) {
        add_along_rows(product, left, right, done);
      } else if (product.row_step == 1) {
        add_along_columns(product, left, right, done);
      } else {
        done = 0;
      }
    }
    add_steps(product, left + done * product.depth_step, right + done * product.right.depth_step,
              product.depth - done);
    if (product.adds) {
      each_sum([&](int row, int vector) {
        sums[row][vector] += L::load(out + row * out_step + vector * L::kCount);
      });
    }
    each_sum(
        [&](int row, int vector) { L::store(out + row * out_step + vector * L::kCount, sums[row][vector]); });
  }
};

template <typename L, typename Words, int kRows, int kVectors>
void multiply_tile(const Product& product, const float* left, const float* right, float* out,
                   Fetcher& fetcher) {
  MicroKernel<L, Words, kRows, kVectors> tile;
  tile.fetcher = &fetcher;
  tile.multiply(product, left, right, out);
}

// Each size of tile is a function of its own, for which `Compile` chooses the instructions.
template <typename L, typename Words, typename Compile>
void multiply_tiles(const Product& product, const Compile& compile) {
  Fetcher fetcher(product, L::kPanelWidth);
  for (int row = 0; row < product.rows; row += kTileRows) {
    const int rows = std::min(product.rows - row, kTileRows);
    const float* left = product.left + row * product.row_step;
    float* out = product.out + row * product.out_step;
    const auto right_of = [&](int column) { return product.right.data + column * product.right.column_step; };
    int column = 0;
    if (rows == kTileRows) {
      compile([&] {
        for (; column + L::kPanelWidth <= product.columns; column += L::kPanelWidth)
          multiply_tile<L, Words, kTileRows, L::kPanelVectors>(product, left, right_of(column), out + column,
                                                               fetcher);
      });
    }
    for (; column < product.columns; column += L::kPanelWidth) {
      const auto vectors =
          std::min<int64_t>(divide_up(product.columns - column, L::kCount), L::kPanelVectors);
      unrolled<kTileRows * L::kPanelVectors>([&]<int kSize>(std::integral_constant<int, kSize>) {
        constexpr int kRows = kTileRows - kSize % kTileRows, kVectors = L::kPanelVectors - kSize / kTileRows;
        if (rows == kRows && vectors == kVectors)
          compile([&] {
            multiply_tile<L, Words, kRows, kVectors>(product, left, right_of(column), out + column, fetcher);
          });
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

void gemm(const Product& product) {
#ifdef __x86_64__
  static const Vectors vectors = usable_vectors();
  if (product.has_pairs)
    return multiply_tiles<Lanes<16>, OnPairs>(product, [](const auto& body) { with_bf16(body); });
  if (vectors == Vectors::kAvx512)
    return multiply_tiles<Lanes<16>, OnFloats>(product, [](const auto& body) { with_avx512(body); });
  if (vectors == Vectors::kAvx2)
    return multiply_tiles<Lanes<8>, OnFloatsOfAvx2>(product, [](const auto& body) { with_avx2(body); });
#endif
  multiply_tiles<Lanes<4>, OnFloats>(product, [](const auto& body) { body(); });
}

}  // namespace frcnn::cpu
