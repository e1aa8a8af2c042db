// L1 to L0, transposed: `rows` x `cols` squares of 32 x 32, which lie `rowPitch` and `colPitch` squares apart in L1.
// Each becomes two fractals: one above the other in L0A, and side by side in L0B.
template <bool IS_LEFT>
__aicore__ inline void LoadSquares(const LocalTensor<int8_t>& dst, const LocalTensor<int8_t>& src, int64_t rows,
                                   int64_t cols, int64_t rowPitch, int64_t colPitch)
{
    for (int64_t row = 0; row < rows && cols > 0; ++row) {
        const LoadData2dTransposeParams params(row * rowPitch, cols, colPitch, IS_LEFT ? 0 : 1, IS_LEFT ? cols - 1 : 0);
        LoadDataWithTranspose(dst[row * cols * 1024], src, params);
    }
}
