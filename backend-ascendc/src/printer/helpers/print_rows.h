// Prints `rows` rows of `cols` elements, which are `pitch` elements apart.
template <typename T>
__aicore__ inline void PrintRows(__gm__ const char* label, const LocalTensor<T>& tile, int64_t pitch, int64_t rows,
        int64_t cols)
{
    AscendC::printf("%s (core %d, %d x %d):\n", label, static_cast<int32_t>(GetBlockIdx()), static_cast<int32_t>(rows),
            static_cast<int32_t>(cols));
    for (int64_t row = 0; row < rows; ++row) {
        for (int64_t col = 0; col < cols; ++col) {
            const T value = tile.GetValue(row * pitch + col);
            if constexpr (IsSameType<T, bfloat16_t>::value) {
                AscendC::printf(" %f", ToFloat(value));
            } else if constexpr (IsSameType<T, half>::value || IsSameType<T, float>::value) {
                AscendC::printf(" %f", static_cast<float>(value));
            } else {
                AscendC::printf(" %d", static_cast<int32_t>(value));
            }
        }
        AscendC::printf("\n");
    }
}
