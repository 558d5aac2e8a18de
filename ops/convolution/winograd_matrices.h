#pragma once

#include "ops/convolution/lanes.h"

// Winograd's F(m x m, 3 x 3) (Lavin and Gray, 2016): the outputs of a tile are A' [(G g G') * (B' d B)] A,
// for a filter g and inputs d of m + 2 a side. G and A evaluate polynomials at m + 1 nodes and at infinity,
// and B interpolates.

namespace frcnn::cpu::winograd {

template <typename T, size_t kRows, size_t kColumns>
using Grid = std::array<std::array<T, kColumns>, kRows>;

// A row for each point, with its powers.
template <size_t kColumns, size_t kSide>
constexpr Grid<float, kSide, kColumns> powers(const std::array<double, kSide - 1>& nodes, bool divides) {
  Grid<float, kSide, kColumns> matrix{};
  for (size_t row = 0; row < nodes.size(); ++row) {
    double value = 1;
    for (const double other : nodes) value /= divides && other != nodes[row] ? nodes[row] - other : 1;
    for (float& entry : matrix[row]) entry = static_cast<float>(std::exchange(value, value * nodes[row]));
  }
  matrix.back().back() = 1;
  return matrix;
}

// A row for each point, with the coefficients of the polynomial whose roots are the other nodes.
template <size_t kSide>
constexpr Grid<float, kSide, kSide> interpolants(const std::array<double, kSide - 1>& nodes) {
  Grid<float, kSide, kSide> matrix{};
  for (size_t row = 0; row < kSide; ++row) {
    matrix[row][0] = 1;
    for (size_t node = 0; node < nodes.size(); ++node) {
      if (node == row) continue;
      float lower = 0;
      for (float& entry : matrix[row]) {
        const float own = entry;
        entry = static_cast<float>(std::exchange(lower, own) - nodes[node] * own);
      }
    }
  }
  return matrix;
}

template <size_t kRows, size_t kColumns>
constexpr Grid<float, kColumns, kRows> transposed(const Grid<float, kRows, kColumns>& matrix) {
  Grid<float, kColumns, kRows> result{};
  for (size_t index = 0; index < kRows * kColumns; ++index)
    result[index % kColumns][index / kColumns] = matrix[index / kColumns][index % kColumns];
  return result;
}

template <const auto& kNodes>
struct Scheme {
  static constexpr int kSide = kNodes.size() + 1;
  static constexpr int kOutputs = kSide - 2;  // along a tile's side
  static constexpr int kPoints = kSide * kSide;

  static constexpr auto kFromInputs = interpolants<kSide>(kNodes);              // B'
  static constexpr auto kFromFilters = powers<3, kSide>(kNodes, true);          // G
  static constexpr auto kFromOutputs = powers<kOutputs, kSide>(kNodes, false);  // A
  static constexpr auto kToFilters = transposed(kFromFilters);
  static constexpr auto kToOutputs = transposed(kFromOutputs);
};

// These nodes round less than the usual 0, 1 and 2 do.
inline constexpr std::array kFiveNodes{0.0, 0.625, -0.625, 1.5, -1.5};
using F4x4 = Scheme<kFiveNodes>;
// A fifth fewer products, for errors that only bf16 hides.
inline constexpr std::array kSevenNodes{0.0, 1.0, -1.0, 0.5, -0.5, 2.0, -2.0};
using F6x6 = Scheme<kSevenNodes>;

// Row `kRow` of the matrix times the values that `get` gives, with no work for its zeros.
template <const auto& kMatrix, int kRow, typename Get>
auto dot(const Get& get) {
  auto sum = -decltype(get(0)){};  // Adding to a negative zero costs nothing.
  unrolled<kMatrix[0].size()>([&]<int kColumn>(std::integral_constant<int, kColumn>) {
    if constexpr (kMatrix[kRow][kColumn] != 0) sum += kMatrix[kRow][kColumn] * get(kColumn);
  });
  return sum;
}

// M x M', for the square x that `get(row, column)` gives. It calls `put(row, column, value)`.
template <const auto& kMatrix, typename Get, typename Put>
void transform(const Get& get, const Put& put) {
  constexpr int kFrom = kMatrix[0].size(), kTo = kMatrix.size();
  using Floats = decltype(get(0, 0));
  Grid<Floats, kFrom, kTo> half;
  for (int row = 0; row < kFrom; ++row) {
    std::array<Floats, kFrom> values;
    unrolled<kFrom>([&](int column) { values[column] = get(row, column); });
    unrolled<kTo>([&]<int kColumn>(std::integral_constant<int, kColumn>) {
      half[row][kColumn] = dot<kMatrix, kColumn>([&](int column) { return values[column]; });
    });
  }
  for (int column = 0; column < kTo; ++column) {
    std::array<Floats, kFrom> values;
    unrolled<kFrom>([&](int row) { values[row] = half[row][column]; });
    unrolled<kTo>([&]<int kRow>(std::integral_constant<int, kRow>) {
      put(kRow, column, dot<kMatrix, kRow>([&](int row) { return values[row]; }));
    });
  }
}

}  // namespace frcnn::cpu::winograd
